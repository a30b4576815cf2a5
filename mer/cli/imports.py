"""Importing the large libraries of a command."""

import gc
import importlib
import sys


def import_for_good(module: str) -> None:
    """Out of the garbage collector's sight. It would spend long on these lasting objects, and again at the exit."""
    if module in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
