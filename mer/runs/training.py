"""`mer fit`, `crossval`, `validate` and `test`. Each run is `trainer.fit`, then `trainer.test`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from lightning.pytorch import Callback, Trainer

from mer import ranks
from mer.callbacks import FinalCheckpoint, PacedCheckpoint, SaveModel
from mer.callbacks.checkpoints import DropRequeued
from mer.callbacks.fitting import check_launcher, check_resumable
from mer.callbacks.saving import keep_if_quick
from mer.data.manifest import Part, Split
from mer.data.module import EmotionData
from mer.data.provenance import Provenance
from mer.evaluation.outcome import pool
from mer.files import checksum
from mer.inference.card import weights_name
from mer.inference.weights import join_models
from mer.messages import MerError, listing, log
from mer.runs.folder import RunFolder
from mer.runs.results import WriteResults
from mer.tasks import Task, checkpoints


class Recipe(Protocol):
    """A parsed configuration and its objects, as the CLI makes them."""

    name: str
    command: str
    model: Task
    datamodule: EmotionData
    trainer: Trainer

    @property
    def settings(self) -> dict[str, Any]: ...

    def keep_split_version(self, version: int | None) -> None: ...

    def renew_model(self) -> None: ...

    def renew_trainer(self, folder: Path, callbacks: list[Callback], group: Path | None = None) -> None: ...


def fit(recipe: Recipe, run_dir: str | None, go_on: bool = False) -> RunFolder:
    """Train one model and score it. With `go_on`, do what is left of the same run in `run_dir`."""
    _join_ranks(recipe.trainer)
    _follow(recipe, run_dir if go_on else None)
    return _fit(recipe, run_dir, _open(recipe), go_on)


def resume(recipe: Recipe, run_dir: str | None, checkpoint: str) -> RunFolder:
    """Go on from a checkpoint, in its own folder or in `run_dir`."""
    _join_ranks(recipe.trainer)
    path = Path(checkpoint).expanduser()
    home = RunFolder(path.absolute().parent.parent)
    in_place = home.path.resolve() == Path(run_dir).expanduser().resolve() if run_dir else home.started
    own_last = in_place and path.name == home.last.name
    stored = None if own_last and not path.exists() else checkpoints.read(path)
    if stored and "optimizer_states" not in stored and not own_last:
        raise MerError(f"{path} holds weights alone. Resume from last.ckpt, or use --model.start_from RUN.")
    past = Provenance(**stored["mer"]["provenance"]) if stored else Provenance()
    recipe.keep_split_version(home.provenance().split_version if home.started else past.split_version)
    record = _open(recipe)
    start = path if stored and "optimizer_states" in stored else None
    if in_place:
        # A fold trains as long as its fellows.
        with _claimed(
            recipe, "fit", home.path, record, resume=True, longer=not recipe.settings["fold"]
        ) as folder:
            if not stored:
                log.info("The run stopped before its first checkpoint, so it starts again.")
            _train(recipe, folder, start)
        return folder
    check_resumable(path, past, record)
    changed = home.differences("fit", recipe.settings, record) if home.started else []
    # The checkpoint's optimiser and schedule would silently take the place of these.
    if changed := [name for name in changed if name.startswith(("model.", "optimizer", "lr_scheduler"))]:
        raise MerError(
            f"{path} was trained with another {listing(changed)}. Use --model.start_from RUN to change it."
        )
    return _fit(recipe, run_dir, record, start=start)


def crossval(recipe: Recipe, run_dir: str | None) -> RunFolder:
    """Train a model for each fold that is not yet finished, and pool their predictions."""
    _join_ranks(recipe.trainer)
    _follow(recipe, run_dir)
    data, record = recipe.datamodule, _open(recipe, all_folds=True)
    requeued = ranks.on_first(partial(_requeued, recipe, "crossval", run_dir, record))
    with _claimed(recipe, "crossval", requeued or run_dir, record, resume=True) as folder:
        folds = [folder.fold(number + 1) for number in range(len(data.splits))]
        for number, (fold, split) in enumerate(zip(folds, data.splits, strict=True), 1):
            if ranks.gather(fold.finished)[0]:
                continue
            log.info(f"Fold {number} of {len(folds)}")
            settings, data.fold = recipe.settings | {"fold": number}, number
            ranks.on_first(partial(fold.start, "fit", settings, _record(recipe, [split]), resume=True))
            if recipe.model.spec:
                recipe.renew_model()
            _go_on(recipe, fold, folder)

        def finish() -> None:
            if folder.finished:
                log.info("This cross-validation was already finished, so nothing was trained.")
                return
            if not recipe.settings["trainer"]["fast_dev_run"]:
                join_models(folder.model, [fold.model for fold in folds])
                keep_if_quick(folder.model)
            recipe.renew_trainer(folder.path, [], folder.path)
            WriteResults(folder, recipe.settings).write(
                recipe.trainer, pool([fold.outcome() for fold in folds])
            )

        ranks.on_first(finish)
    return folder


def rescore(recipe: Recipe, part: Part, run_dir: str | None, checkpoint: str | None) -> RunFolder:
    """Score a checkpoint on one part of the split, in a new run folder."""
    if not checkpoint:
        raise MerError("Name the weights to score, as in --ckpt_path RUN/checkpoints/best.ckpt.")
    _join_ranks(recipe.trainer)
    recipe.model.on_load_checkpoint(checkpoints.read(checkpoint))
    recipe.keep_split_version(recipe.model.provenance.split_version)
    record = _open(recipe)
    recipe.datamodule.scored_clips(part)
    command = "validate" if part == "val" else "test"
    with _claimed(recipe, command, run_dir, record) as folder:
        recipe.renew_trainer(folder.path, [WriteResults(folder, recipe.settings)])
        score = getattr(recipe.trainer, command)
        score(
            recipe.model, datamodule=recipe.datamodule, ckpt_path=Path(checkpoint).expanduser(), verbose=False
        )
    return folder


def _fit(
    recipe: Recipe, run_dir: str | None, record: Provenance, go_on: bool = False, start: Path | None = None
) -> RunFolder:
    requeued = ranks.on_first(partial(_requeued, recipe, "fit", run_dir, record))
    with _claimed(recipe, "fit", requeued or run_dir, record, resume=go_on or bool(requeued)) as folder:
        _go_on(recipe, folder, start=start)
    return folder


def _train(recipe: Recipe, folder: RunFolder, resumed: Path | None, parent: RunFolder | None = None) -> None:
    options, data = recipe.settings["trainer"], recipe.datamodule
    callbacks: list[Callback] = [WriteResults(folder, recipe.settings, with_report=parent is None)]
    if not options["fast_dev_run"]:
        twin = parent.fold(1).model if parent and data.fold > 1 else None
        # Checkpoints that are there already must not fall behind the model.
        if options["enable_checkpointing"] is not False or folder.last.exists() or folder.best.exists():
            callbacks.append(FinalCheckpoint(folder.best, folder.last))
            callbacks.append(PacedCheckpoint(folder.best, monitor="val/loss", save_weights_only=True))
            callbacks.append(PacedCheckpoint(folder.last, save_on_train_epoch_end=True))
        callbacks += [DropRequeued(), SaveModel(folder.model, twin, graphs=parent is None)]
    recipe.renew_trainer(folder.path, callbacks, parent.path if parent else None)
    recipe.trainer.fit(recipe.model, datamodule=data, ckpt_path=resumed)
    recipe.trainer.test(recipe.model, datamodule=data, verbose=False)


def _go_on(
    recipe: Recipe, folder: RunFolder, parent: RunFolder | None = None, start: Path | None = None
) -> None:
    """Do what is left of the folder's run, which began at the checkpoint `start`."""
    if not ranks.gather(folder.finished)[0]:
        resumable = ranks.on_first(
            lambda: folder.last.exists() and "optimizer_states" in checkpoints.read(folder.last)
        )
        _train(recipe, folder, folder.last if resumable else start, parent)


def _follow(recipe: Recipe, run_dir: str | None) -> None:
    if run_dir and (folder := RunFolder(Path(run_dir).expanduser())).started:
        recipe.keep_split_version(folder.provenance().split_version)


def _open(recipe: Recipe, all_folds: bool = False) -> Provenance:
    """Check the data before any folder is made, and give the record of what the run is made from."""
    data = recipe.datamodule
    data.open(recipe.model.needs, recipe.trainer.strategy.root_device)
    splits = data.splits if all_folds else [data.split]
    if recipe.command in ("fit", "crossval"):
        recipe.model.network.inherit(data.spec)
        data.check_testable(splits, recipe.model.provenance)
    return _record(recipe, splits)


def _record(recipe: Recipe, splits: Sequence[Split]) -> Provenance:
    record = Provenance.of(recipe.datamodule.corpus, splits, recipe.datamodule.split_version)
    if not recipe.model.start_from:
        return record
    weights = checksum(recipe.model.starting_model / weights_name(0)).hex()
    return replace(record, inputs={**record.inputs, "the starting model": weights})


def _requeued(recipe: Recipe, command: str, run_dir: str | None, record: Provenance) -> Path | None:
    """The folder in which this Slurm job began the same run, before it was requeued."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    restarted = int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0
    paths = (
        [Path(run_dir).expanduser()]
        if run_dir
        else sorted(Path("runs").glob(f"*-{recipe.name}*"), reverse=True)
    )
    for folder in map(RunFolder, paths):
        ours = folder.started and folder.record()["slurm_job"] == job and (restarted or not folder.finished)
        if ours and not folder.in_use and not folder.differences(command, recipe.settings, record):
            return folder.path
    return None


def _join_ranks(trainer: Trainer) -> None:
    """Start the other processes now rather than in `fit`, so that they share the decoding and one folder."""
    check_launcher(trainer)
    if launcher := trainer.strategy.launcher:
        launcher.launch(lambda: None, trainer=trainer)
        trainer.strategy.setup_environment()
    log.disabled = ranks.rank() > 0


@contextmanager
def _claimed(
    recipe: Recipe,
    command: str,
    run_dir: str | Path | None,
    record: Provenance,
    resume: bool = False,
    longer: bool = False,
) -> Iterator[RunFolder]:
    with ExitStack() as stack:

        def claim() -> RunFolder:
            folder = RunFolder.choose(run_dir, recipe.name)
            if not resume:
                folder.refuse_if_taken()
            stack.enter_context(folder.locked())
            folder.start(command, recipe.settings, record, resume, longer)
            return folder

        folder = ranks.on_first(claim)
        log.info(f"Run folder: {folder.path}")
        try:
            yield folder
        except (KeyboardInterrupt, OSError, SystemExit) as error:
            # Lightning turns Ctrl-C and SIGTERM into an exit.
            stop = KeyboardInterrupt() if isinstance(error, SystemExit) else error
            again = {"fit": f"--ckpt_path {folder.last}", "crossval": f"--run_dir {folder.path}"}
            if command in again:
                stop.add_note(f"The same command with {again[command]} goes on.")
            raise stop from None
