"""`mer fit`, `crossval`, `validate`, `test` and `inspect`."""

from mer import ranks
from mer.allocator import reuse_freed_memory
from mer.cli.lightning import Parsed
from mer.experiments import training
from mer.experiments.report import summary
from mer.messages import MerError

_FOLDS = 5


def run(command: str, arguments: list[str]) -> int:
    reuse_freed_memory()
    recipe = Parsed(command, arguments)
    config = recipe.config
    if command == "inspect":
        from mer.experiments.inspection import inspect

        text, usable = inspect(
            recipe.make_data(), recipe.make_task() if config.get("model") else None, config.folds
        )
        print(text)
        return 0 if usable else 1
    if command == "crossval":
        if config.ckpt_path or config.fold:
            raise MerError(
                "A cross-validation takes no --ckpt_path or --fold. To go on, repeat it with its --run_dir."
            )
        config.folds = _FOLDS if config.folds is None else config.folds
        folder = training.crossval(recipe, config.run_dir)
    elif bool(config.folds) != bool(config.fold):
        raise MerError(
            "--folds is for `mer crossval`. For one fold alone, use its RUN/folds/N/config.yaml or add --fold N."
        )
    elif command == "fit":
        folder = training.fit(recipe, config.run_dir, config.ckpt_path)
    else:
        folder = training.rescore(
            recipe, "val" if command == "validate" else "test", config.run_dir, config.ckpt_path
        )
    if ranks.rank() == 0:
        print(summary(folder))
    return 0
