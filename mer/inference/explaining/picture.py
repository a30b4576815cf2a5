"""An explanation as a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mer.drawing import shorten, style
from mer.inference.explaining.concepts import LEARNT
from mer.inference.explaining.explanation import Explanation, Reasons
from mer.inference.explaining.text import clock, decimals, headline
from mer.inference.picture import show_spectrogram, spectrogram

_UP, _DOWN = "#D55E00", "#0072B2"


def draw(explanation: Explanation) -> Figure:
    song, shown = explanation.prediction, explanation.leading
    image = spectrogram(song)
    with style():
        figure = Figure((11, 0.4 + 2.7 * len(shown)), layout="constrained")
        figure.suptitle(shorten(Path(song.file).name, 80) if song.file else "")
        rows = figure.subplots(len(shown), 2, squeeze=False, width_ratios=(7, 3))
        for (left, right), (name, reasons) in zip(rows, shown.items(), strict=True):
            digits = decimals(explanation, name)
            # A song whose passages are all alike must not look dramatic.
            reach = 1.15 * max([10.0**-digits, *(abs(passage.effect) for passage in reasons.passages)])
            show_spectrogram(left, image, (0, song.seconds, -reach, reach))
            left.set_title(shorten(headline(explanation, name), 100), loc="left")
            _passages(left, reasons, song.seconds)
            _contributions(right, reasons, explanation.words, digits)
    return figure


def _passages(axes: Any, reasons: Reasons, seconds: float) -> None:
    starts, ends, effects = np.reshape(reasons.passages, (-1, 3)).T
    colours = np.where(effects > 0, _UP, _DOWN)
    axes.bar(starts, effects, ends - starts, align="edge", color=colours, edgecolor="white", alpha=0.7)
    axes.axhline(0, color="0.2", linewidth=0.8)
    axes.set(xlim=(0, seconds), xlabel="time (m:ss)", ylabel="effect of the passage")
    unit = 60 if seconds > 150 else 1
    ticks = MaxNLocator(8, steps=[1, 2, 3, 5, 10], integer=True).tick_values(0, max(1, seconds / unit))
    axes.set_xticks([tick * unit for tick in ticks if tick * unit <= seconds])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda tick, _: clock(tick)))


def _contributions(axes: Any, reasons: Reasons, words: dict[str, str], digits: int) -> None:
    ranked = sorted(reasons.contributions.items(), key=lambda item: (item[0] != LEARNT, item[1]))
    values, words = np.array([value for _, value in ranked]), words | {LEARNT: "learnt, with no name"}
    bars = axes.barh(
        range(len(ranked)),
        values,
        tick_label=[shorten(words.get(concept, concept), 24) for concept, _ in ranked],
        color=["0.6" if concept == LEARNT else _UP if value > 0 else _DOWN for concept, value in ranked],
    )
    axes.bar_label(bars, [f"{value:+z.{digits + 1}f}" for value in values], padding=2, fontsize=8)
    axes.axvline(0, color="0.2", linewidth=0.8)
    reach, middle = 1.6 * max(abs(values).max(), 10.0**-digits), (len(ranked) - 1) / 2
    half = max(middle + 0.6, 3)
    axes.set(xlim=(-reach, reach), ylim=(middle - half, middle + half), xlabel="contribution")
