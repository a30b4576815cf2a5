"""`mer fit`, `crossval`, `validate` and `test`."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from lightning.pytorch import Trainer

from mer import ranks
from mer.data.manifest import Part, Split
from mer.data.module import EmotionData
from mer.experiments import tracking
from mer.experiments.checkpoints import (
    AtomicCheckpointIO,
    Checkpoints,
    Diverged,
    Progress,
    load_weights,
    save_weights,
)
from mer.experiments.folder import Outcome, RunFolder
from mer.experiments.outcome import describe, pool, predict_part
from mer.experiments.report import conclude
from mer.experiments.seen import unseen_clips
from mer.inference.card import Card, find_model, read_spec
from mer.inference.weights import Member, join_models, save_model
from mer.messages import MerError, log
from mer.tasks import Task


class Recipe(Protocol):
    """A parsed configuration, which makes fresh objects for each fold."""

    name: str

    @property
    def settings(self) -> dict[str, Any]: ...

    def make_task(self) -> Task: ...

    def make_data(self) -> EmotionData: ...

    def make_trainer(self, folder: Path | None = None, group: Path | None = None) -> Trainer: ...


def fit(recipe: Recipe, run_dir: str | None, checkpoint: str | None) -> RunFolder:
    """Train one model and score its best weights."""
    resumed = Path(checkpoint).expanduser() if checkpoint else None
    home = RunFolder(resumed.absolute().parent.parent) if resumed else None
    in_place = home is not None and (
        home.path.resolve() == Path(run_dir).resolve() if run_dir else home.started
    )
    if resumed and home and not resumed.exists():
        if not (in_place and resumed.name == home.last.name):
            raise MerError(f"There is no checkpoint at {resumed}.")
        log.info("The run stopped before its first checkpoint, so it starts again.")
        resumed = None
    elif resumed and "optimizer_states" not in AtomicCheckpointIO().load_checkpoint(resumed):
        if not (in_place and resumed.name == "last.ckpt"):
            raise MerError(
                f"{resumed} holds weights alone. Resume from last.ckpt, or use --model.start_from RUN."
            )
        resumed = None
    task, data = _open(recipe, None if in_place else run_dir)
    with _claimed(recipe, data, "fit", home.path if home and in_place else run_dir, in_place) as folder:
        if home and not in_place and home.best.exists():
            folder.best.parent.mkdir(exist_ok=True)
            ranks.on_first(lambda: shutil.copyfile(home.best, folder.best))
        _train(recipe, task, data, folder, recipe.settings["fold"] or 1, resumed)
    return folder


def crossval(recipe: Recipe, run_dir: str | None) -> RunFolder:
    """Train a model for each fold that is not yet finished, and pool their predictions."""
    task, data = _open(recipe, None)
    with _claimed(recipe, data, "crossval", run_dir, resume=True) as folder:
        folds = [folder.fold(number + 1) for number in range(len(data.splits))]
        for number, (fold, split) in enumerate(zip(folds, data.splits, strict=True), 1):
            if ranks.gather(fold.finished)[0]:
                continue
            log.info(f"Fold {number} of {len(folds)}")
            settings = recipe.settings | {"fold": number}
            ranks.on_first(partial(fold.start, "fit", settings, data.corpus.digest, resume=True))
            task = recipe.make_task() if task.built else task
            data.select(split)
            resumed = fold.last if ranks.on_first(fold.last.exists) else None
            _train(recipe, task, data, fold, number, resumed, folder)

        def finish() -> None:
            if not folder.finished:
                join_models(folder.model, [fold.model for fold in folds])
                trainer = recipe.make_trainer(folder.path, folder.path)
                _conclude(recipe, trainer, folder, pool([fold.outcome() for fold in folds]))

        ranks.on_first(finish)
    return folder


def rescore(recipe: Recipe, part: Part, run_dir: str | None, checkpoint: str | None) -> RunFolder:
    """Score a checkpoint on one part of the split, in a new run folder."""
    if not checkpoint:
        raise MerError("Name the weights to score, as in --ckpt_path RUN/checkpoints/best.ckpt.")
    stored = AtomicCheckpointIO().load_checkpoint(Path(checkpoint).expanduser())
    task, data = _open(recipe, run_dir)
    spec, trained_on = read_spec(stored["mer"]["spec"]), set(stored["mer"]["trained_on"])
    if replace(spec, scales=data.spec.scales, scale_stated=data.spec.scale_stated) != data.spec:
        raise MerError(
            f"{checkpoint} was trained for other targets, classes or windows. Use its run's config.yaml."
        )
    if (
        spec.scales
        and (np.abs(np.subtract(spec.scales, data.spec.scales)).max(1) > np.ptp(spec.scales, 1)).any()
    ):
        raise MerError(
            f"{checkpoint} was trained on another scale than this data's. `mer evaluate` aligns them."
        )
    clips = getattr(data.split, part)
    fresh = tuple(clip for clip in clips if data.corpus.recordings[clip.id].digest not in trained_on)
    data.split, data.spec = _keep(data, part, fresh, "the checkpoint"), spec
    with _claimed(recipe, data, "validate" if part == "val" else "test", run_dir) as folder:
        trainer = recipe.make_trainer(folder.path)
        task.build(spec, trainer.strategy.root_device)
        load_weights(task, stored)
        data.attach(task.network, trainer.strategy.root_device)

        def finish() -> None:
            if not task.classifier.fitted:
                task.finish(data)
            fold = recipe.settings["fold"] or 1
            _conclude(
                recipe,
                trainer,
                folder,
                describe(task, data, {part: predict_part(task, data, part, fold)}, fold),
            )

        ranks.on_first(finish)
    return folder


def _open(recipe: Recipe, run_dir: str | None) -> tuple[Task, EmotionData]:
    """Make every check that can be made before training, the quickest first."""
    _join_ranks(recipe.make_trainer())
    if run_dir:
        ranks.on_first(RunFolder(Path(run_dir).expanduser()).refuse_if_taken)
    data, task = recipe.make_data(), recipe.make_task()
    data.open(task.job, task.network.sample_rate, recipe.settings["folds"])
    if fold := recipe.settings["fold"]:
        if not 1 <= fold <= len(data.splits):
            raise MerError(f"--fold runs from 1 to --folds, and {fold} does not.")
        data.select(data.splits[fold - 1])
    return task, data


def _join_ranks(trainer: Trainer) -> None:
    """Start the other processes now rather than in `fit`, so that they share the caches' work."""
    if launcher := trainer.strategy.launcher:
        if "Subprocess" not in type(launcher).__name__:
            raise MerError("Several devices need --trainer.strategy ddp.")
        launcher.launch(lambda: None, trainer=trainer)
        trainer.strategy.setup_environment()
    log.disabled = ranks.rank() > 0


@contextmanager
def _claimed(
    recipe: Recipe, data: EmotionData, command: str, run_dir: str | Path | None, resume: bool = False
) -> Iterator[RunFolder]:
    with ExitStack() as stack:

        def claim() -> RunFolder:
            folder = RunFolder.choose(run_dir, recipe.name)
            stack.enter_context(folder.locked())
            folder.start(command, recipe.settings, data.corpus.digest, resume)
            return folder

        folder = ranks.on_first(claim)
        log.info(f"Run folder: {folder.path}")
        try:
            yield folder
        except (KeyboardInterrupt, OSError) as error:
            again = {"fit": f"--ckpt_path {folder.last}", "crossval": f"--run_dir {folder.path}"}
            if command in again:
                error.add_note(f"The same command with {again[command]} goes on.")
            raise


def _train(
    recipe: Recipe,
    task: Task,
    data: EmotionData,
    folder: RunFolder,
    fold: int,
    resumed: Path | None,
    parent: RunFolder | None = None,
) -> None:
    inherited = Card.read(find_model(task.start_from)).heard if task.start_from else {}
    if inherited:
        fresh = unseen_clips(data.split.test, data.corpus.recordings, inherited)
        data.split = _keep(data, "test", fresh, "the model that training starts from")
        if seen := len(data.split.val) - len(unseen_clips(data.split.val, data.corpus.recordings, inherited)):
            data.note(f"The model that training starts from saw {seen} val clips, so validation flatters it.")
    trainer = recipe.make_trainer(folder.path, parent.path if parent else None)
    data.attach(task.network, trainer.strategy.root_device)
    task.prepare(data)
    keeper = Checkpoints(folder)
    has_epochs = task.learns and trainer.max_epochs != 0
    if has_epochs:
        tracking.begin(trainer, recipe.settings)
        _run_epochs(trainer, task, data, keeper, resumed)

    def finish() -> None:
        if keeper.best < float("inf"):
            load_weights(task, AtomicCheckpointIO().load_checkpoint(folder.best))
        task.to(data.device).finish(data)
        parts = {"val": predict_part(task, data, "val", fold)}
        used = [data.corpus.recordings[clip.id] for clip in (*data.split.train, *data.split.val)]
        if task.refit:
            task.network.prepare(
                data.loader(data.whole((*data.split.train, *data.split.val), augmented=True))
            )
            task.trained_on = [recording.digest for recording in used]
        parts["test"] = predict_part(task, data, "test", fold)
        for path in [folder.best] if has_epochs else [folder.best, folder.last]:
            save_weights(task, path)
        heard = inherited | {recording.digest: recording.fingerprint for recording in used}
        twin = parent.fold(1).model if parent and fold > 1 else None
        save_model(folder.model, Member(task.network, task.classifier), heard, twin)
        outcome = describe(task, data, parts, fold)
        outcome.details["histories"] += [keeper.history] * bool(keeper.history)
        _conclude(recipe, trainer, folder, outcome, with_report=parent is None)

    ranks.on_first(finish)


def _run_epochs(
    trainer: Trainer, task: Task, data: EmotionData, keeper: Checkpoints, resumed: Path | None
) -> None:
    trainer.callbacks += [Progress(), keeper]  # type: ignore[attr-defined]
    trainer.strategy.checkpoint_io = AtomicCheckpointIO()
    try:
        trainer.fit(task, datamodule=data, ckpt_path=resumed, weights_only=True)
    except Diverged:
        stopped = f"The loss turned NaN or infinite in epoch {len(keeper.history)}"
        if keeper.best == float("inf"):
            raise MerError(f"{stopped}, before any weights were worth keeping. Lower --model.lr.") from None
        data.note(
            f"{stopped}, so training stopped; the best weights before it are kept. Try a lower --model.lr."
        )
    except SystemExit as error:
        # Lightning turns Ctrl-C into an exit.
        raise KeyboardInterrupt from error


def _keep(data: EmotionData, part: Part, fresh: tuple[Any, ...], seer: str) -> Split:
    """The split with only the `fresh` clips in one part."""
    seen = len(getattr(data.split, part)) - len(fresh)
    if not fresh:
        raise MerError(f"All {seen} {part} clips were seen in training by {seer}, so none can be scored.")
    if seen:
        data.note(f"{seen} {part} clips are left out, since {seer} saw them in training.")
    return replace(data.split, **{part: fresh})  # type: ignore[arg-type]


def _conclude(
    recipe: Recipe, trainer: Trainer, folder: RunFolder, outcome: Outcome, with_report: bool = True
) -> None:
    scores, plots = conclude(folder, outcome, with_report)
    tracking.end(trainer, recipe.settings, folder, outcome, scores, plots)
