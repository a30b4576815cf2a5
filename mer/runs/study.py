"""`mer study`: variations of one recipe, each in a process of its own."""

import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from mer.files import write_json
from mer.messages import MerError, WindowTooLong, listing, log
from mer.runs.folder import RunFolder

Main = Callable[[list[str]], int]


@dataclass(frozen=True)
class Variation:
    """`settings` are command-line options without their dashes; `paper` maps `target/metric` to its figure."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    paper: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """A study's YAML. `note` says what the paper's figures were measured on, or what it claims."""

    title: str
    recipe: str
    variations: list[Variation]
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0])
    metrics: list[str] = field(default_factory=list)
    note: str = ""

    @classmethod
    def read(cls, path: Path) -> "Study":
        try:
            stored: dict[str, Any] = {"title": path.stem} | yaml.safe_load(path.read_bytes())
            variations = [Variation(**each | {"name": str(each["name"])}) for each in stored["variations"]]
            stored["variations"] = variations
            study = cls(**stored)
            for settings in (study.settings, *(variation.settings for variation in variations)):
                _options(settings)
            if not variations or not all(isinstance(seed, int) for seed in study.seeds):
                raise ValueError("it needs variations, and whole numbers as seeds")
        except (yaml.YAMLError, TypeError, KeyError, ValueError, AttributeError) as error:
            raise MerError(
                f"{path} is not a study ({error}). It takes a recipe, and variations with a name and settings."
            ) from error
        if len({variation.name for variation in variations}) < len(variations):
            raise MerError(f"{path} gives two variations the same name.")
        beside = path.parent / study.recipe
        return replace(study, recipe=str(beside.resolve())) if beside.is_file() else study


@dataclass(frozen=True)
class Trial:
    """One run of a study."""

    variation: Variation
    seed: int
    folder: RunFolder
    arguments: list[str]

    @property
    def log(self) -> Path:
        return self.folder.path.with_name(f"{self.folder.path.name}.log")


def plan(study: Study, folder: Path, overrides: Sequence[str]) -> list[Trial]:
    """The runs. A variation's settings come last, so that an override cannot make its row untrue."""
    command = (
        "crossval"
        if "folds" in study.settings or any(o.split("=")[0] == "--folds" for o in overrides)
        else "fit"
    )
    trials = []
    for number, variation in enumerate(study.variations, 1):
        slug = re.sub(r"[^a-z0-9.]+", "-", variation.name.lower()).strip("-.")[:60]
        for seed in study.seeds:
            options = [
                *_options(study.settings),
                *overrides,
                *_options(variation.settings),
                f"--seed_everything={seed}",
            ]
            run = RunFolder(folder / f"{number:02}-{slug}-seed{seed}")
            trials.append(
                Trial(
                    variation, seed, run, [command, "--config", study.recipe, *options, "--trainer.devices=1"]
                )
            )
    return trials


def claim(folder: RunFolder, trials: Sequence[Trial]) -> None:
    """Take a new folder, or one that holds a study."""
    record = folder.path / "study.json"
    if not record.exists():
        folder.refuse_if_taken()
        if taken := [
            path.name
            for name in ("table.*", "comparison.*", "comparison-*")
            for path in folder.path.glob(name)
        ]:
            raise MerError(f"{folder.path} already holds {listing(taken)}. Choose a new --run_dir.")
    write_json(
        record, {"format_version": 1, "runs": {trial.folder.path.name: trial.arguments for trial in trials}}
    )


def run_trials(
    trials: Sequence[Trial], main: Main, devices: Sequence[str | None], group: str
) -> dict[Path, str]:
    """Run what is not finished, one at a time on each device. Returns why each of the others has no result.

    A finished run is started too, and first, only to check that it was made from what it would be now.
    """
    finished = [trial for trial in trials if trial.folder.finished]
    pending = finished + [trial for trial in trials if not trial.folder.finished]
    log.info(f"{len(trials) - len(finished)} of {len(trials)} runs to do")
    free, reasons = list(devices), {}
    running: dict[Any, tuple[Any, Trial, str | None]] = {}
    try:
        while pending or running:
            while pending and free:
                trial, device = pending.pop(0), free.pop(0)
                environment = (
                    {"WANDB_RUN_GROUP": group}
                    | dict(os.environ)
                    | ({"CUDA_VISIBLE_DEVICES": device} if device else {})
                )
                process = forking().Process(
                    target=_work, args=(main, trial, environment, os.getcwd(), len(devices))
                )
                process.start()
                running[process.sentinel] = (process, trial, device)
            for sentinel in multiprocessing.connection.wait(list(running)):
                process, trial, device = running.pop(sentinel)
                process.join()
                free.append(device)
                if process.exitcode and trial in finished:
                    raise MerError(
                        f"{trial.variation.name} cannot be reused: {_cause(trial, process.exitcode)}"
                    )
                if process.exitcode:
                    verdict = "skipped" if process.exitcode == WindowTooLong.status else "failed"
                    reasons[trial.folder.path] = f"{verdict}: {_cause(trial, process.exitcode)}"
                if trial not in finished:
                    log.info(
                        f"{trial.variation.name}, seed {trial.seed}: {reasons.get(trial.folder.path, 'done')}"
                    )
    finally:
        for process, _, _ in running.values():
            process.kill()
    return reasons


def forking() -> Any:
    """A multiprocessing context. Forking a server that has done the imports saves seconds a run."""
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(
        [
            "mer.cli.lightning",
            "mer.runs.training",
            "mer.reports.plots",
            "matplotlib.backends.backend_pdf",
            "timm",
        ]
    )
    return context


def gpus() -> list[str | None]:
    """The visible GPUs' ids, or one None for the CPU."""
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [
        visible[number] if visible[0] else str(number) for number in range(torch.cuda.device_count())
    ] or [None]


def settle_in(environment: dict[str, str], folder: str) -> None:
    """Make a process of `forking` work as if a shell had started it there."""
    # A collection would touch all the server's objects, and so copy their pages.
    gc.freeze()
    # Loader workers would otherwise come from a new server, and each import torch again.
    multiprocessing.set_start_method(None, force=True)
    os.environ.update(environment)
    os.chdir(folder)


def _work(main: Main, trial: Trial, environment: dict[str, str], folder: str, workers: int) -> None:
    import torch

    settle_in(environment, folder)
    torch.set_num_threads(max(1, torch.get_num_threads() // workers))
    with trial.log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.exit(main([*trial.arguments, f"--run_dir={trial.folder.path}", "--go_on"]))


def _cause(trial: Trial, status: int) -> str:
    lines = trial.log.read_text(errors="replace").splitlines() if trial.log.exists() else []
    return f"killed by signal {-status}" if status < 0 or not lines else lines[-1].rpartition("mer: ")[2]


def _options(settings: dict[str, Any]) -> list[str]:
    return [
        f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()
    ]
