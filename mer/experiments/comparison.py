"""`mer compare`: runs ranked by validation, each tested against the best on their common test items."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mer.drawing import as_png, panels, shorten, style
from mer.experiments import bootstrap, tables
from mer.experiments.folder import Outcome, RunFolder, flatten
from mer.experiments.report import write_page
from mer.experiments.scoring import HEADLINE, headline, outputs
from mer.messages import align, listing
from mer.metrics import Scores
from mer.spec import JOB_NAMES

_MOST_SETTINGS = 6


@dataclass(frozen=True)
class _Run:
    name: str
    outcome: Outcome
    scores: Scores
    settings: dict[str, Any]

    def key(self, target: str, part: str | None = None) -> str:
        return f"{part or self.outcome.scored}/{target}/{HEADLINE[self.outcome.spec.job]}"


def compare(folders: Mapping[str, Path], page: Path | None) -> str:
    """Write the page of the named runs, and return the text to print."""
    sets = defaultdict(list)
    for name, path in folders.items():
        folder = RunFolder(path)
        run = _Run(name, folder.outcome(), folder.scores(), flatten(folder.config()))
        sets[run.outcome.spec.job, outputs(run.outcome.spec), _items(run.outcome)].append(run)
    lines = [
        "Runs are ranked by validation score. "
        "The gap to the best is that of the test score, by a paired bootstrap over groups."
    ]
    if len(sets) > 1:
        kinds = [len({key[:depth] for key in sets}) for depth in range(4)]
        reasons = zip(("tasks", "targets", "test items or their labels"), pairwise(kinds), strict=True)
        why = " and ".join(reason for reason, (coarse, fine) in reasons if fine > coarse)
        lines.append(
            f"These runs are not ranked together, since their {why} differ. Each table holds those that compare."
        )
    sections, plots = {}, {}
    for number, runs in enumerate(sets.values(), 1):
        runs.sort(
            key=lambda run: -np.inf if (score := run.scores.get("val/score")) is None else score, reverse=True
        )
        first = runs[0].outcome
        title = f"{number}. {JOB_NAMES[first.spec.job]}: {first.details['data']}, "
        title += f"{first.predictions['id'].nunique()} {first.scored} clips"
        sections[title], plots[f"{number}. Scores and learning curves"] = _rows(runs), _plot(runs)
    page = page or RunFolder.choose(None, "compare").path / "comparison.html"
    write_page(page, "Comparison", lines, sections, plots)
    return "\n\n".join(
        [*lines, *(f"{title}\n{align(rows)}" for title, rows in sections.items()), f"Page: {page}"]
    )


def paired_gap(best: Outcome, other: Outcome) -> tuple[tuple[float, float], float] | None:
    """The 95% interval of `other`'s score less `best`'s, and the two-sided p of there being no gap."""
    ours, theirs = (
        headline(each.spec, bootstrap.resampled_scores(each.spec, each.predictions)) for each in (other, best)
    )
    if ours is None or theirs is None or not (bounds := bootstrap.interval(ours - theirs)):
        return None
    gaps = (ours - theirs)[np.isfinite(ours - theirs)]
    return bounds, min(1.0, 2 * (min((gaps <= 0).sum(), (gaps >= 0).sum()) + 1) / (len(gaps) + 1))


def _items(outcome: Outcome) -> str:
    """A hash of what was scored, whatever its order."""
    table = outcome.predictions
    names = [name for name in ("id", "group", "time", "step", *outputs(outcome.spec)) if name in table]
    return hashlib.sha256(
        np.sort(pd.util.hash_pandas_object(table[names].round(6), index=False)).tobytes()
    ).hexdigest()


def _rows(runs: list[_Run]) -> tables.Rows:
    best = runs[0]
    spec, part = best.outcome.spec, best.outcome.scored
    metric, sign = tables.TITLES[HEADLINE[spec.job]], -1 if spec.job == "forecast" else 1
    show = partial(tables.number, key=HEADLINE[spec.job])
    keys = dict.fromkeys(key for run in runs for key in run.settings if not key.startswith("trainer.logger"))
    differing = [key for key in keys if len({repr(run.settings.get(key)) for run in runs}) > 1]
    # Settings that all runs have say most; the others follow from the choice of network.
    differing.sort(key=lambda key: any(key not in run.settings for run in runs))
    rows = [
        [
            "run",
            f"val {metric}",
            *(f"{part} {target} {metric}" for target in outputs(spec)),
            "gap to best",
            "p",
            "settings",
        ]
    ]
    for run in runs:
        gap = ["", ""]
        if run is not best and (paired := paired_gap(best.outcome, run.outcome)):
            low, high = sorted(sign * bound for bound in paired[0])
            mean = sign * (
                (run.scores[f"{run.outcome.scored}/score"] or 0) - (best.scores[f"{part}/score"] or 0)
            )
            gap = [f"{show(mean)} ({show(low)} to {show(high)})", f"{paired[1]:.3f}"]
        validation = run.scores.get("val/score")
        scores = [_with_interval(run.scores, run.key(target)) for target in outputs(spec)]
        settings = listing(
            [f"{key}={run.settings[key]}" for key in differing if key in run.settings], _MOST_SETTINGS
        )
        rows.append(
            [
                run.name,
                "none" if validation is None else show(sign * validation),
                *scores,
                *gap,
                settings,
            ]
        )
    for name in tables.baseline_names(best.scores):
        scores = [tables.cell(best.scores, best.key(target, f"baseline/{name}")) for target in outputs(spec)]
        rows.append([f"{name} baseline", "", *scores, "", "", ""])
    return rows


def _with_interval(scores: Scores, key: str) -> str:
    bounds = tables.bounds(scores, key)
    return tables.cell(scores, key) + (f" ({bounds})" if bounds else "")


def _plot(runs: list[_Run]) -> bytes:
    spec = runs[0].outcome.spec
    with style():
        figure, grid = panels(len(outputs(spec)) + 1, 4.2, max(2.6, 1.2 + 0.25 * len(runs)), columns=3)
        for place, run in enumerate(runs):
            color = f"C{place % 10}"
            for axes, target in zip(grid, outputs(spec), strict=False):
                score, *bounds = np.array(
                    [run.scores.get(run.key(target) + end) for end in ("", "/low", "/high")], float
                )
                axes.plot(bounds, [place, place], color=color)
                axes.plot(score, place, "o", color=color)
            for history in run.outcome.details["histories"][:1]:
                losses = np.array([epoch.get("val/loss") for epoch in history], float)
                grid[-1].plot(np.arange(len(losses)) + 1, losses, ".-", markersize=3, color=color)
        for axes, target in zip(grid, outputs(spec), strict=False):
            axes.set_yticks(range(len(runs)), [shorten(run.name, 24) for run in runs])
            axes.set(
                title=target,
                xlabel=f"{tables.TITLES[HEADLINE[spec.job]]}, with 95% interval",
                ylim=(len(runs) - 0.5, -0.5),
            )
        grid[-1].set(xlabel="epoch", ylabel="validation loss")
        return as_png(figure)
