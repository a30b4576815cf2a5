"""A prediction as a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mer.drawing import quadrants, shorten, style
from mer.inference.prediction import Prediction
from mer.steps import STEP_SECONDS
from mer.targets.plane import plane

_COLUMNS, _ROWS, _FRAME = 1200, 160, 2048
_LOWEST_HZ, _RANGE_DB = 50, 70


def draw(prediction: Prediction) -> Figure:
    spec, at = prediction.spec, plane(prediction.spec.targets)
    with style():
        figure = Figure((11, 3.4), layout="constrained")
        figure.suptitle(shorten(Path(prediction.file).name, 80) if prediction.file else "")
        grid = figure.add_gridspec(1, 10)
        _over_time(figure.add_subplot(grid[:7] if at or not spec.scales else grid[:]), prediction)
        if at:
            _on_plane(figure.add_subplot(grid[7:]), prediction, at)
        elif not spec.scales:
            bars = figure.add_subplot(grid[7:], xlim=(0, 1), xlabel="probability")
            bars.barh(
                [shorten(name, 20) for name in spec.names],
                np.array(list(prediction.values.values()), float),
            )
    return figure


def _over_time(axes: Any, prediction: Prediction) -> None:
    spec = prediction.spec
    low, high = (np.min(spec.scales), np.max(spec.scales)) if spec.scales else (0, 1)
    show_spectrogram(axes, spectrogram(prediction), (0, prediction.seconds, low, high))
    axes.set_xlabel("seconds")
    if not spec.targets:
        axes.set_yticks([])
        return
    for number, (target, value) in enumerate(prediction.values.items()):
        if prediction.curve is not None and prediction.times is not None:
            axes.plot(
                prediction.times - STEP_SECONDS / 2, prediction.curve[:, number], linewidth=2, label=target
            )
        else:
            axes.plot([0, prediction.seconds], np.array([value, value], float), linewidth=2, label=target)
    axes.legend(loc="upper right", ncols=4)


def _on_plane(axes: Any, prediction: Prediction, at: tuple[int, int]) -> None:
    spec = prediction.spec
    names = [spec.targets[number] for number in at]
    quadrants(axes, spec, at)
    if prediction.curve is not None:
        path = prediction.curve[:, list(at)].T
        axes.plot(*path, color="0.6", linewidth=0.7)
        points = axes.scatter(*path, c=prediction.times, s=7, zorder=2)
        axes.figure.colorbar(points, ax=axes, label="seconds")
    axes.plot(*np.array([prediction.values[name] for name in names], float), "*", color="C3", markersize=12)


def show_spectrogram(axes: Any, image: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    """Faintly, as a background."""
    limits = {"vmin": image.max() - _RANGE_DB, "vmax": image.max()}
    axes.imshow(image, "Greys", aspect="auto", alpha=0.55, origin="lower", extent=extent, **limits)


def spectrogram(prediction: Prediction) -> np.ndarray:
    """(rows, columns) in dB on a logarithmic frequency axis, in constant memory."""
    rate = prediction.spec.sample_rate
    hop = max(128, round(prediction.seconds * rate / _COLUMNS))
    bins = (np.geomspace(_LOWEST_HZ, rate / 2, _ROWS) * _FRAME / rate).astype(int)
    columns, pending, start = [np.zeros(_ROWS)], np.empty(0, np.float32), 0
    for block in prediction.listen():
        pending = np.concatenate([pending, block])
        while start + _FRAME <= len(pending):
            spectrum = np.abs(np.fft.rfft(pending[start : start + _FRAME] * np.hanning(_FRAME)))
            columns.append(np.maximum.reduceat(spectrum, bins))
            start += hop
        used = min(start, len(pending))
        pending, start = pending[used:], start - used
    return 20 * np.log10(np.array(columns).T + 1e-4)
