"""`mer fit`, `crossval`, `validate` and `test`."""

import sys

from mer.allocator import reuse_freed_memory
from mer.cli.imports import import_for_good
from mer.messages import MerError


def run(command: str, arguments: list[str]) -> int:
    if "torch" not in sys.modules:
        import_for_good("mer.cli.lightning")
    from mer import ranks
    from mer.cli.lightning import MerCLI, one_line_errors
    from mer.runs import training

    reuse_freed_memory()
    cli = MerCLI(command, arguments)
    config = cli.config
    if command == "crossval" and (config.ckpt_path or config.fold):
        raise MerError(
            "A cross-validation takes no --ckpt_path or --fold. To go on, repeat it with its --run_dir."
        )
    if command != "crossval" and config.folds and not config.fold:
        raise MerError(
            "--folds is for `mer crossval`. For one fold alone, use its RUN/folds/N/config.yaml or add --fold N."
        )
    with one_line_errors():
        if command == "crossval":
            folder = training.crossval(cli, config.run_dir)
        elif command != "fit":
            folder = training.rescore(
                cli, "val" if command == "validate" else "test", config.run_dir, config.ckpt_path
            )
        elif config.ckpt_path:
            folder = training.resume(cli, config.run_dir, config.ckpt_path)
        else:
            folder = training.fit(cli, config.run_dir, config.go_on)
    if ranks.rank() == 0:
        print(folder.summary())
    return 0
