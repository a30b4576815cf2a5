"""Importing the large libraries of a command."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def import_for_good(module: str) -> None:
    with may_import(module):
        importlib.import_module(module)


@contextmanager
def may_import(module: str) -> Iterator[None]:
    """Out of the garbage collector's sight. It would spend long on these lasting objects, and again at the exit."""
    if module in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
