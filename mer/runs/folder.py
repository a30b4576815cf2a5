"""Run folders: one for each run, never shared and never overwritten."""

import itertools
import os
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from mer.data.provenance import DATA, Provenance, audit
from mer.evaluation.outcome import Outcome
from mer.evaluation.scoring import score_run
from mer.files import read_json, write_json, write_text
from mer.inference.card import check_version
from mer.messages import MerError, listing
from mer.reports.methods import describe_methods
from mer.reports.report import summary, write_report
from mer.tables import read_table, write_table
from mer.targets import Scores, read_spec

FORMAT_VERSION = 3
_OWN_NAMES: tuple[str, ...] = (
    "config.yaml",
    "run.json",
    "metrics.json",
    "predictions.csv",
    "validation.csv",
    "baselines.csv",
)
_OWN_NAMES += ("details.json", "report.html", "checkpoints", "model", "folds", "study.json")
_OWN_NAMES += ("figures", "tables", "methods.txt")
_FREE: tuple[str, ...] = (
    "accelerator",
    "devices",
    "strategy",
    "num_nodes",
    "logger",
    "log_every_n_steps",
    "default_root_dir",
)
_FREE += ("enable_progress_bar", "enable_model_summary", "enable_checkpointing", "use_distributed_sampler")
_PLACES = ("data.root", "data.audio", "data.metadata")
_FREE_OPTIONS = (*(f"trainer.{name}" for name in _FREE), *_PLACES, "data.num_workers", "model.cuda_graph")
"""A run may go on with other hardware or logging, and with its data in another place."""
_LIBRARIES = ["mer", "torch", "torchaudio", "lightning", "timm", "nnaudio", "torchmetrics", "transformers"]
_LIBRARIES += ["av", "numpy", "onnxruntime", "scikit-learn"]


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

    @property
    def in_use(self) -> bool:
        try:
            with self.locked():
                return False
        except MerError:
            return True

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

    def start(
        self,
        command: str,
        config: dict[str, Any],
        data: Provenance,
        resume: bool = False,
        longer: bool = False,
    ) -> None:
        """Record a new run or, if `resume`, check that the folder's run is this one.

        Args:
            data: The record of the data and the split, of which the run keeps the `inputs`.
            longer: Let a resumed run have another number of epochs.
        """
        if not (resume and self.started):
            self.refuse_if_taken()
            versions = {name: d.version for name in _LIBRARIES for d in islice(distributions(name=name), 1)}
            record = {
                "format_version": FORMAT_VERSION,
                "command": command,
                "inputs": data.inputs,
                "split_version": data.split_version,
                "slurm_job": os.environ.get("SLURM_JOB_ID"),
                "versions": {"python": platform.python_version(), **versions},
            }
            write_json(self.path / "run.json", record)
        elif changed := [
            n for n in self.differences(command, config, data) if not (longer and n == "trainer.max_epochs")
        ]:
            raise MerError(
                f"{self.path} holds another run, which differs in {listing(changed)}. Choose a new --run_dir."
            )
        write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def differences(self, command: str, config: dict[str, Any], data: Provenance) -> list[str]:
        """What the folder's run was made from that is otherwise now."""
        inputs = _options(config) | {"the command": command, **data.inputs}
        return audit(self.provenance(), replace(data, inputs=inputs)).changed

    def provenance(self) -> Provenance:
        """What the run was made from: its command, options, data and split."""
        record = self.record()
        options = _options(self.config()) if (self.path / "config.yaml").exists() else {}
        inputs = options | {"the command": record["command"], **record["inputs"]}
        return Provenance(inputs=inputs, split_version=record["split_version"])

    def conclude(
        self, outcome: Outcome, with_report: bool = True, extra: Mapping[str, float] | None = None
    ) -> tuple[Scores, dict[str, bytes]]:
        """Write the run's results, and return its scores and its plots as PNG files."""
        scores = score_run(outcome.spec, outcome.parts, outcome.baselines)
        scores |= outcome.details.get("ceilings", {})
        write_table(self.path / "predictions.csv", outcome.predictions)
        write_table(self.path / "baselines.csv", outcome.baselines)
        if len(outcome.parts) > 1:
            write_table(self.path / "validation.csv", outcome.parts["val"])
        details = {"spec": outcome.spec.as_dict(), "parts": list(outcome.parts), **outcome.details}
        write_json(self.path / "details.json", details)
        plots = {}
        if with_report:
            methods = describe_methods(outcome, self.record(), flatten(self.config()))
            plots = write_report(self.report, self.path.resolve().name, outcome, scores, methods)
        write_json(self.path / "metrics.json", scores | dict(extra or {}))
        return scores, plots

    def summary(self) -> str:
        """What the command prints."""
        return f"{summary(self.outcome(), self.scores())}\n\nReport: {self.report}"

    def outcome(self) -> Outcome:
        if not self.finished:
            raise MerError(f"{self.path} holds no finished run.")
        self.record()
        details = read_json(self.path / "details.json")
        spec, names = read_spec(details.pop("spec")), details.pop("parts")
        files = ["validation.csv", "predictions.csv"][-len(names) :]
        parts = {name: read_table(self.path / file) for name, file in zip(names, files, strict=True)}
        return Outcome(spec, parts, read_table(self.path / "baselines.csv"), details)

    def scores(self) -> Scores:
        return read_json(self.path / "metrics.json")

    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.path / "config.yaml").read_bytes())

    def record(self) -> dict[str, Any]:
        """`run.json` in the present format."""
        record = read_json(self.path / "run.json")
        check_version(self.path / "run.json", record["format_version"], FORMAT_VERSION)
        if record["format_version"] == 1:
            record |= {"inputs": {DATA: record["data_hash"]}, "split_version": 1, "slurm_job": None}
        return record


def _options(config: dict[str, Any]) -> dict[str, Any]:
    """The options that shape a run's result."""
    options = {key: value for key, value in flatten(config).items() if not key.startswith(_FREE_OPTIONS)}
    return options | {name: config.get(name) for name in ("optimizer", "lr_scheduler")}


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config's values under the names of their command-line options."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
