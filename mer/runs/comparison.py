"""`mer compare`: runs ranked by validation, each tested against the best on their common test items."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from mer.data.provenance import audit
from mer.messages import MerError, align, suggest
from mer.reports import tables
from mer.reports.figures import Plot, write_figures
from mer.reports.formats import write_tables
from mer.reports.rankings import losses_plot, scores_plot
from mer.reports.report import write_page
from mer.runs.folder import RunFolder, flatten
from mer.runs.ranking import Ranking, Run

_SPELLINGS = {title.lower(): name for name, title in tables.TITLES.items()} | {"ccc": "concordance"}
_FOR_EPOCHS = ("trainer.max_epochs", "model.lr", "model.weight_decay", "model.schedule", "model.patience")
_METHOD = (
    "The best run is chosen on validation. The gap to it is in the test score, by a paired bootstrap over groups; "
    "Holm's p is corrected for the number of runs in its table."
)


class Comparison:
    """The named runs in sets that can be compared, each ranked by `metric` or else by its kind's headline.

    Attributes:
        lines: What stands above the tables.
        sections: Each set's table, by its title.
    """

    def __init__(self, folders: Mapping[str, Path], metric: str | None = None) -> None:
        sets, reasons = _comparable(folders)
        self.lines = [f"Runs are ranked by validation score. {_METHOD}"]
        if len(sets) > 1:
            why = " and ".join(reasons)
            self.lines.append(
                f"These runs are not ranked together, since their {why} differ. Each table holds those that compare."
            )
        metric = metric and _known(metric, {name for runs in sets for name in runs[0].rankable})
        self._rankings = {}
        for number, runs in enumerate(sets, 1):
            first = runs[0].outcome
            own = metric if metric and metric in runs[0].rankable else first.spec.headline
            if metric and own != metric:
                self.lines.append(f"The runs of table {number} have no {metric}, and are ranked by {own}.")
            title = f"{number}. {first.spec.title}: {first.details['data']}, "
            title += f"{first.predictions['id'].nunique()} {first.scored} clips"
            self._rankings[title] = Ranking(runs, own)
        self.sections = {title: ranking.rows() for title, ranking in self._rankings.items()}

    def write(
        self,
        page: Path,
        folder: Path,
        stem: str = "table",
        sections: Mapping[str, tables.Rows] | None = None,
        plots: Mapping[str, bytes] | None = None,
    ) -> str:
        """Write the page, and its tables and figures into `folder`. Returns the text to print.

        Args:
            stem: The name of the first table's files. Those of further ones end in their number.
            sections: Tables that go first on the page, as do the `plots`.
        """
        # An earlier comparison may have had more sets.
        own = rf"{stem}-\d+\.(csv|md|tex)|(scores|validation-loss)(-\d+)?\.(csv|pdf|svg)"
        for path in [*folder.glob(f"{stem}-*"), *folder.glob("figures/*")]:
            if re.fullmatch(own, path.name):
                path.unlink()
        for number, (title, ranking) in enumerate(self._rankings.items(), 1):
            write_tables(folder, stem + f"-{number}" * (number > 1), self.sections[title], ranking.numbers)
        drawn = write_figures(folder / "figures", self._plots())
        write_page(
            page, "Comparison", self.lines, {**(sections or {}), **self.sections}, {**(plots or {}), **drawn}
        )
        texts = (f"{title}\n{align(rows)}" for title, rows in self.sections.items())
        return "\n\n".join([*self.lines, *texts, f"Tables and figures: {folder}\nPage: {page}"])

    def _plots(self) -> Iterator[tuple[str, Plot]]:
        for number, ranking in enumerate(self._rankings.values(), 1):
            end = f" {number}" * (number > 1)
            yield f"Scores{end}", scores_plot(ranking.scores, ranking.part)
            if len(losses := ranking.losses()):
                yield f"Validation loss{end}", losses_plot(losses)


def _comparable(folders: Mapping[str, Path]) -> tuple[list[list[Run]], list[str]]:
    """The sets of runs that were scored on the same things, and what differs between the sets."""
    sets: list[list[Run]] = []
    reasons: dict[str, None] = {}
    for name, path in folders.items():
        folder = RunFolder(path)
        outcome, settings = folder.outcome(), flatten(folder.config())
        if not any(outcome.details["histories"]):
            settings = {key: value for key, value in settings.items() if key not in _FOR_EPOCHS}
        run = Run(name, outcome, folder.scores(), settings)
        for runs in sets:
            if not (
                changed := [each for other in runs for each in audit(other.scored_on, run.scored_on).changed]
            ):
                runs.append(run)
                break
            reasons[changed[0]] = None
        else:
            sets.append([run])
    return sets, list(reasons)


def _known(metric: str, names: set[str]) -> str:
    """The name that `--metric` means, as it is typed or copied from a table or from `metrics.json`."""
    start, slash, end = metric.strip().lower().rpartition("/")
    typed = start + slash + _SPELLINGS.get(end, end)
    by_lower = {name.lower(): name for name in names}
    if found := by_lower.get(typed) or by_lower.get(typed.removeprefix("val/")):
        return found
    if typed.startswith("test/"):
        raise MerError(
            f"Runs are ranked by validation, never by test. Pass --metric {metric.partition('/')[2]}."
        )
    plain = names if slash else [name for name in names if "/" not in name]
    raise MerError(f"These runs cannot be ranked by {metric}. {suggest(typed, plain)}")
