"""A saved model's `model.json`: all that prediction needs beside the weights. Reading it imports no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mer.data.provenance import Provenance
from mer.files import read_json, write_json
from mer.inference.residuals import intervals_of_runs
from mer.messages import MerError
from mer.paths import FIRST_PACKAGED, PACKAGED
from mer.targets import Spec, read_scales, read_spec
from mer.targets.intervals import Intervals, read_bounds

FORMAT_VERSION = 3
FROZEN = "frozen.safetensors"


@dataclass(frozen=True)
class Card:
    """A model's description.

    Attributes:
        member_scales: The scales of each member. A cross-validation has one member a fold, and a table's
            scales come from each fold's own training rows.
        reach: Steps on each side that a step of the curve depends on; None if it has no such bound.
        provenance: What its weights have seen.
        member_untrained: The outputs that each member had no labels for, as when their only corpus was left
            out. It has no say in those.
        intervals: For each target, what is added to a rating, in the labels' units, to get the low and the high
            end of its 90% interval. Empty if that is not known.
        moods: The mood words that it gives values for.
        step_intervals: As `intervals`, for each step of a curve and not for its mean.
    """

    spec: Spec
    class_path: str
    settings: dict[str, Any]
    member_scales: list[tuple[tuple[float, float], ...]]
    reach: int | None
    provenance: Provenance
    member_untrained: list[tuple[str, ...]]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    moods: tuple[str, ...] = ()
    step_intervals: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def untrained(self) -> list[bool]:
        """For each output, whether no member had labels for it."""
        return [all(name in own for own in self.member_untrained) for name in self.spec.names]

    def write(self, folder: Path) -> None:
        described = {
            "format_version": FORMAT_VERSION,
            **self.spec.as_dict(),
            "network": {"class_path": self.class_path, "init_args": self.settings},
            "member_scales": self.member_scales,
            "member_untrained": self.member_untrained,
            "reach": self.reach,
            "provenance": self.provenance.as_dict(),
            "intervals": self.intervals,
            "moods": self.moods,
            "step_intervals": self.step_intervals,
        }
        write_json(folder / "model.json", described)

    @classmethod
    def read(cls, folder: Path) -> "Card":
        path = folder / "model.json"
        stored = read_json(path)
        try:
            check_version(path, stored["format_version"], FORMAT_VERSION)
            network = stored["network"]
            scales = [read_scales(member) for member in stored["member_scales"]]
            spec = read_spec(stored)
            intervals = (
                Intervals(read_bounds(stored["intervals"]), read_bounds(stored.get("step_intervals", {})))
                if "intervals" in stored
                else intervals_of_runs(spec, [folder])
            )
            return cls(
                spec,
                network["class_path"],
                network["init_args"],
                scales,
                stored["reach"],
                Provenance.from_format_1(stored["heard"], None)
                if stored["format_version"] == 1
                else Provenance(**stored["provenance"]),
                [() for _ in scales]
                if stored["format_version"] == 1
                else list(map(tuple, stored["member_untrained"])),
                intervals.songs,
                tuple(stored.get("moods", ())),
                intervals.steps,
            )
        except (KeyError, TypeError, ValueError) as error:
            raise MerError(f"{path} is damaged, or is not a model of mer: {error!r}.") from error


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise MerError(
            f"{path} has format version {version}, and this mer reads up to {newest}. Upgrade mer."
        )


def weights_name(member: int) -> str:
    return f"weights-{member + 1}.safetensors"


def find_model(run: str | Path | None) -> Path:
    """The model folder of a run, a model folder itself, or the packaged model's for None or `packaged`."""
    if run is None or (str(run) == "packaged" and not Path(run).exists()):
        return PACKAGED
    for folder in (Path(run).expanduser() / "model", Path(run).expanduser()):
        if (folder / "model.json").is_file():
            return folder
    raise MerError(f"{run} holds no model. Give the folder of a finished run, or its model/ folder.")


def starting_model(start_from: str, class_path: str | None) -> Path:
    """The folder of `start_from` for a network of that class. A run of the first packaged model keeps to it."""
    folder = find_model(start_from)
    return FIRST_PACKAGED if (folder, class_path) == (PACKAGED, "mer.nn.compact.Compact") else folder
