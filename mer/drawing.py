"""Matplotlib set-up that all of `mer`'s pictures share."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    # A dollar sign in a file's name is text.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout|Attempting to set identical")
        yield


def panels(count: int, width: float = 3.4, height: float = 3.0, columns: int = 4) -> tuple[Figure, Any]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def quadrants(axes: Any, names: Sequence[str], scales: Sequence[tuple[float, float]]) -> None:
    """The valence-arousal plane, divided at the middle of the scales."""
    axes.axvline(np.mean(scales[0]), color="0.8", linewidth=0.8, zorder=0)
    axes.axhline(np.mean(scales[1]), color="0.8", linewidth=0.8, zorder=0)
    axes.set(xlabel=names[0], ylabel=names[1], xlim=scales[0], ylim=scales[1])


def shorten(name: str, most: int = 36) -> str:
    name = name.encode(errors="replace").decode()
    return name if len(name) <= most else f"…{name[-most:]}"


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with style():
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
