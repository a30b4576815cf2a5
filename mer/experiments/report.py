"""A run's end: its files, its self-contained page, and the summary that the command prints."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

from mer.experiments import tables
from mer.experiments.folder import Outcome, RunFolder
from mer.experiments.scoring import score_run
from mer.files import write_text
from mer.messages import align
from mer.metrics import Scores
from mer.spec import JOB_NAMES


def conclude(
    folder: RunFolder, outcome: Outcome, with_report: bool = True, extra: Mapping[str, float] | None = None
) -> tuple[Scores, dict[str, bytes]]:
    """Write the run's results, and return its scores and plots."""
    spec, scores, plots = outcome.spec, score_run(outcome.spec, outcome.parts, outcome.baselines), {}
    folder.write(outcome)
    if with_report:
        from mer.experiments.plots import draw

        sections = {"Scores": tables.score_rows(spec, scores)}
        if spec.job == "forecast":
            sections["RMSE by step"] = tables.step_rows(spec, scores, outcome.scored)
        if len(folds := sorted(outcome.predictions["fold"].unique())) > 1:
            sections["Each fold"] = tables.fold_rows(spec, scores, folds)
        plots = draw(outcome)
        write_page(folder.report, folder.path.resolve().name, _heading(outcome), sections, plots)
    folder.finish(scores | dict(extra or {}))
    return scores, plots


def summary(folder: RunFolder) -> str:
    outcome = folder.outcome()
    table = align(tables.score_rows(outcome.spec, folder.scores()))
    return "\n".join([*_heading(outcome), "", table, "", f"Report: {folder.report}"])


def write_page(
    path: Path,
    title: str,
    lines: Sequence[str],
    sections: Mapping[str, tables.Rows],
    plots: Mapping[str, bytes],
) -> None:
    """One HTML file that needs no other. All text is escaped."""
    import jinja2

    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    encoded = {heading: base64.b64encode(png).decode() for heading, png in plots.items()}
    write_text(path, template.render(title=title, lines=lines, tables=sections, plots=encoded))


def _heading(outcome: Outcome) -> list[str]:
    details = outcome.details
    counts = ", ".join(f"{count} {part}" for part, count in details["clips"].items())
    return [
        f"{JOB_NAMES[outcome.spec.job]}. Data: {details['data']}.",
        f"Split: {details['protocol']} Clips: {counts}.",
        *details["notes"],
    ]
