"""Rendering a report's figures is half of a small run's time, so most runs only build them."""

from unittest.mock import patch

from mer.cli.main import main
from mer.reports import figures

_WRITE = figures._write


def rendering(wanted):
    return patch.object(figures, "_write", _WRITE if wanted else lambda *_: b"")


def main_without_rendering(arguments):
    """For the processes of a study, which no fixture reaches."""
    with rendering(False):
        return main(arguments)
