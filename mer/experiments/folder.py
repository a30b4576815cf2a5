"""Run folders: one for each run, never shared and never overwritten."""

import itertools
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from mer.experiments.predictions import read_table, write_table
from mer.files import read_json, write_json, write_text
from mer.inference.card import check_version, read_spec
from mer.messages import MerError, listing
from mer.metrics import Scores
from mer.spec import Spec

FORMAT_VERSION = 1
_OWN_NAMES: tuple[str, ...] = (
    "config.yaml",
    "run.json",
    "metrics.json",
    "predictions.csv",
    "validation.csv",
    "baselines.csv",
)
_OWN_NAMES += ("details.json", "report.html", "checkpoints", "model", "folds", "study.json")
_LIBRARIES = {"mer", "torch", "torchaudio", "lightning", "timm", "nnaudio", "torchmetrics", "transformers"}
_LIBRARIES |= {"av", "numpy", "scikit-learn"}


@dataclass(frozen=True)
class Outcome:
    """What a run found.

    Attributes:
        parts: The predictions of `val`, `test` or both.
        baselines: The baselines' predictions for the last of those.
        details: For the report: `protocol`, `data`, `notes`, `clips`, `histories`, `attention` and `flow`.
    """

    spec: Spec
    parts: dict[str, pd.DataFrame]
    baselines: pd.DataFrame
    details: dict[str, Any]

    @property
    def scored(self) -> str:
        return list(self.parts)[-1]

    @property
    def predictions(self) -> pd.DataFrame:
        return self.parts[self.scored]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def choose(cls, run_dir: str | Path | None, name: str) -> "RunFolder":
        """`run_dir`, or a new folder under runs/."""
        if run_dir:
            return cls(Path(run_dir).expanduser())
        Path("runs").mkdir(exist_ok=True)
        stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{name}"
        for number in itertools.count(1):
            path = Path("runs", stem if number == 1 else f"{stem}-{number}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
        return cls(path)

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def started(self) -> bool:
        return (self.path / "run.json").exists()

    @property
    def finished(self) -> bool:
        """`metrics.json` is written last."""
        return self.started and (self.path / "metrics.json").exists()

    def fold(self, number: int) -> "RunFolder":
        return RunFolder(self.path / "folds" / str(number))

    def refuse_if_taken(self) -> None:
        if self.started:
            remedy = f", or resume it with --ckpt_path {self.last}" if self.last.exists() else ""
            raise MerError(f"{self.path} holds another run. Choose a new --run_dir{remedy}.")
        if self.path.exists() and not self.path.is_dir():
            raise MerError(f"{self.path} is a file. Choose a new --run_dir.")
        if taken := [name for name in _OWN_NAMES if (self.path / name).exists()]:
            raise MerError(f"{self.path} already holds {listing(taken)}. Choose a new --run_dir.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system frees the lock of one that is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise MerError(f"Another process is running in {self.path}. Choose a new --run_dir.") from None
        try:
            yield
        finally:
            lock.release()

    def start(self, command: str, config: dict[str, Any], data_digest: str, resume: bool = False) -> None:
        """Record a new run or, if `resume`, check that the folder's run is this one."""
        if resume and self.started:
            self._check_same(command, config, data_digest)
        else:
            self.refuse_if_taken()
        versions = {name: d.version for d in distributions() if (name := str(d.name).lower()) in _LIBRARIES}
        record = {"format_version": FORMAT_VERSION, "command": command, "data_hash": data_digest}
        if not self.started:
            write_json(
                self.path / "run.json",
                record | {"versions": {"python": platform.python_version(), **versions}},
            )
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def write(self, outcome: Outcome) -> None:
        write_table(self.path / "predictions.csv", outcome.predictions)
        write_table(self.path / "baselines.csv", outcome.baselines)
        if len(outcome.parts) > 1:
            write_table(self.path / "validation.csv", outcome.parts["val"])
        write_json(
            self.path / "details.json",
            {"spec": asdict(outcome.spec), "parts": list(outcome.parts), **outcome.details},
        )

    def finish(self, scores: Scores) -> None:
        write_json(self.path / "metrics.json", scores)

    def outcome(self) -> Outcome:
        if not self.finished:
            raise MerError(f"{self.path} holds no finished run.")
        self._record()
        details = read_json(self.path / "details.json")
        spec, names = read_spec(details.pop("spec")), details.pop("parts")
        files = ["validation.csv", "predictions.csv"][-len(names) :]
        parts = {name: read_table(self.path / file) for name, file in zip(names, files, strict=True)}
        return Outcome(spec, parts, read_table(self.path / "baselines.csv"), details)

    def scores(self) -> Scores:
        return read_json(self.path / "metrics.json")

    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.path / "config.yaml").read_bytes())

    def _record(self) -> dict[str, Any]:
        record = read_json(self.path / "run.json")
        check_version(self.path / "run.json", record["format_version"], FORMAT_VERSION)
        return record

    def _check_same(self, command: str, config: dict[str, Any], data_digest: str) -> None:
        record = self._record()
        old, new = flatten(self.config() if (self.path / "config.yaml").exists() else config), flatten(config)
        # A run may go on with other hardware or logging, and a single fit for more epochs.
        free: tuple[str, ...] = (
            "trainer.accelerator",
            "trainer.devices",
            "trainer.strategy",
            "trainer.num_nodes",
            "trainer.logger",
        )
        free += (
            "data.root",
            *(["trainer.max_epochs"] if command == "fit" and not config.get("fold") else []),
        )
        changed = [
            key
            for key in sorted(old.keys() & new.keys())
            if old[key] != new[key] and not key.startswith(free)
        ]
        changed += ["the command"] * (record["command"] != command) + ["the data"] * (
            record["data_hash"] != data_digest
        )
        if changed:
            raise MerError(
                f"{self.path} holds another run, which differs in {listing(changed)}. Choose a new --run_dir."
            )


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config's values under the names of their command-line options."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
