"""The LightningCLI behind `mer fit`, `crossval`, `validate`, `test` and `inspect`."""

import argparse
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import Namespace
from jsonargparse.typing import register_type
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, instantiate_class
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.io import CheckpointIO

from mer.callbacks import StderrProgressBar
from mer.cli.data_options import make_paths_absolute
from mer.cli.mistakes import explain
from mer.cli.quiet import hide_what_does_not_apply
from mer.cli.recipes import CONF, find_config
from mer.data.module import EmotionData
from mer.inference.card import Card, starting_model
from mer.messages import MerError
from mer.nn.rebuild import stored_arguments
from mer.runs.checkpoint_io import AtomicCheckpointIO
from mer.tasks import Task

_TRAINER_DEFAULTS = {
    "devices": 1,
    "max_epochs": 30,
    "log_every_n_steps": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
_PRECISIONS = ("32", "32-true", "16", "16-mixed", "bf16", "bf16-mixed")
_WINDOW_OPTIONS = ("context", "horizon", "horizon_audio", "stride")
_NOT_SAVED = ("run_dir", "ckpt_path", "trust_code", "go_on")
_FOLDS = 5

# Without this, a config with `StochasticWeightAveraging` cannot be saved and run again.
register_type(torch.device)
# `typing` caches a union whatever its order. With float first, `--trainer.limit_val_batches 1` would mean all.
_hints = inspect.unwrap(Trainer.__init__).__annotations__
_hints |= {name: int | float | None for name, hint in _hints.items() if hint == int | float | None}


class MerCLI(LightningCLI):
    """Parses one command, and makes its task, data module and trainer. It is a `mer.runs.training.Recipe`."""

    model: Task
    datamodule: EmotionData

    def __init__(self, command: str, arguments: list[str]) -> None:
        hide_what_does_not_apply()
        arguments, configs = _resolve_configs(arguments)
        self.config_files = configs
        self.command, self.name = command, configs[0].stem if configs else command
        self.given = {
            word.split("=")[0].replace("init_args.", "") for word in arguments if word.startswith("--")
        }
        with one_line_errors():
            super().__init__(
                Task,
                EmotionData,
                subclass_mode_model=True,
                # The run folder keeps the config, and a checkpoint names no class that loading would import.
                save_config_callback=None,
                load_from_checkpoint_support=False,
                trainer_defaults=_TRAINER_DEFAULTS,
                seed_everything_default=0,
                parser_kwargs={"prog": f"mer {command}", "exit_on_error": False},
                args=arguments,
                run=False,
            )

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The config as a run folder keeps it. Ask once the data is open."""
        if self.command == "crossval":
            self.config.folds = len(self.datamodule.splits)
        dumped = yaml.safe_load(self.parser.dump(self.config, skip_unset=False, skip_validation=True))
        return {key: value for key, value in dumped.items() if key not in _NOT_SAVED}

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """As Lightning's, but `mer inspect` needs no model."""
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{name}": value for name, value in self.trainer_defaults.items()})
        parser.add_lightning_class_args(Task, "model", subclass_mode=True, required=False)
        parser.add_lightning_class_args(EmotionData, "data")

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--run_dir", type=str | None, help="The run's folder; by default a new one under runs/."
        )
        parser.add_argument(
            "--ckpt_path", type=str | None, help="The checkpoint to resume from, or to score."
        )
        parser.add_argument(
            "--folds", type=int | None, help=f"The number of folds of a cross-validation ({_FOLDS})."
        )
        parser.add_argument(
            "--fold", type=int | None, help="For fit, validate and test: one of those, from 1."
        )
        parser.add_argument(
            "--trust_code", action="store_true", help="Let start_from's model name outside code."
        )
        parser.add_argument(
            "--go_on", action="store_true", help="Do what is left of the same run in --run_dir."
        )
        parser.link_arguments("folds", "data.folds")
        parser.link_arguments("fold", "data.fold")

    def before_instantiate_classes(self) -> None:
        config = self.config
        if self.command != "inspect" and not config.get("model"):
            raise MerError(f"Name a recipe, as in `mer {self.command} --config cba`.")
        make_paths_absolute(config.data)
        if "--trainer.enable_checkpointing" not in self.given and any(
            map(_is_of_format_1, self.config_files)
        ):
            config.trainer.enable_checkpointing = None
        if config.get("model.init_args.start_from"):
            if self.command in ("validate", "test"):
                # The config and the checkpoint are whole without the model that training started from.
                config.model.init_args.start_from = None
            else:
                self._adopt_saved_network()

    def after_instantiate_classes(self) -> None:
        if self.command == "crossval" and self.config.folds is None:
            self.datamodule.folds, self.datamodule.folds_given = _FOLDS, False
        recipes = "".join(path.read_text("utf-8") for path in self.config_files if path.parent == CONF)
        self.datamodule.shares_given = {
            name
            for name in ("test_share", "val_share")
            if f"--data.{name}" in self.given
            or (name in self.datamodule.shares_given and name not in recipes)
        }
        unused = set(_WINDOW_OPTIONS) - set(self.model.kind.window_options) if self.model else ()
        if dropped := sorted(self.given & {f"--data.{name}" for name in unused}):
            raise MerError(f"{type(self.model).__name__} has no use for {' and '.join(dropped)}.")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        options = self.config.trainer
        if options.precision is not None and str(options.precision) not in _PRECISIONS:
            raise MerError(
                "Weights and features stay in float32. Use --trainer.precision 32-true, bf16-mixed or 16-mixed."
            )
        on_gpu = options.accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()
        if options.precision is None and on_gpu and torch.cuda.is_bf16_supported(False):
            kwargs["precision"] = "bf16-mixed"
        try:
            return super().instantiate_trainer(**{"enable_checkpointing": True} | kwargs)
        except ValueError as error:
            raise MisconfigurationException(error) from error

    def _add_configure_optimizers_method_to_model(self, subcommand: str | None) -> None:
        """Lightning's own makes the optimiser at once, before the data has given the network its head."""
        makers = {
            argument: partial(instantiate_class, init=self.config[option].as_dict())
            for option, argument in (("optimizer", "make_optimizer"), ("lr_scheduler", "make_scheduler"))
            if self.config.get(option)
        }
        if makers and self.model:
            self.model.configure_optimizers = partial(Task.configure_optimizers, self.model, **makers)  # type: ignore[method-assign]

    def keep_split_version(self, version: int | None) -> None:
        """Draw the split by the rules of a stored run."""
        if version and "--data.split_version" not in self.given:
            self.config.data.split_version = self.datamodule.split_version = version  # type: ignore[assignment]

    def renew_model(self) -> None:
        """An untrained task, for the next fold."""
        self._set_seed()
        self.model = self.parser.instantiate(Namespace(model=self.config.model)).model
        self._add_configure_optimizers_method_to_model(None)

    def renew_trainer(self, folder: Path, callbacks: list[Callback], group: Path | None = None) -> None:
        """A trainer that writes into `folder`. Folds name their cross-validation's folder as `group`."""
        config = self.config.trainer.clone()
        for logger in _listed(config.logger):
            if isinstance(logger, Namespace) and logger.class_path.endswith("WandbLogger"):
                _place_wandb_run(logger, folder, group)
        options = self.config_init.trainer = self.parser.instantiate(Namespace(trainer=config)).trainer
        callbacks, plugins = [*_listed(options.callbacks), *callbacks], _listed(options.plugins)
        if options.enable_progress_bar is not False and not any(
            isinstance(c, ProgressBar) for c in callbacks
        ):
            callbacks.append(StderrProgressBar())
        if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
            plugins.append(AtomicCheckpointIO())
        root = options.default_root_dir or str(folder)
        logger = CSVLogger(root) if options.logger is None else options.logger
        self.trainer = self.instantiate_trainer(
            callbacks=callbacks,
            plugins=plugins,
            logger=logger,
            default_root_dir=root,
            enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
        )

    def _adopt_saved_network(self) -> None:
        """`start_from` brings its own network, in place of the recipe's."""
        if any(option.startswith("--model.network") for option in self.given):
            raise MerError(
                "--model.start_from brings its own network, so --model.network options cannot apply."
            )
        model = self.config.model.init_args
        card = Card.read(starting_model(model.start_from, model.get("network.class_path")))
        if model.get("network.init_args.finetune") and not card.settings.get("finetune"):
            raise MerError(
                "--model.start_from brings its own network, whose backbone is frozen, so `finetune` cannot apply."
            )
        if model.start_from != "packaged":
            model.start_from = os.path.abspath(os.path.expanduser(model.start_from))
        settings = stored_arguments(card.class_path, card.settings, self.config.trust_code)
        model.network = Namespace(class_path=card.class_path, init_args=Namespace(**settings))


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn what the parser and Lightning say of a wrong option into a `MerError`."""
    try:
        yield
    except argparse.ArgumentError as error:
        raise MerError(explain(str(error))) from error
    except MisconfigurationException as error:
        raise MerError(f"The trainer cannot run: {' '.join(str(error).split())}") from error
    except ValueError as error:
        # jsonargparse wraps what a constructor raises.
        cause: BaseException | None = error
        while cause and not isinstance(cause, MerError):
            cause = cause.__cause__
        raise cause or error from None


def _is_of_format_1(config: Path) -> bool:
    """Those runs saved `enable_checkpointing: false` among all the trainer's options, and meant Lightning's own."""
    text = config.read_bytes()
    return b"barebones:" in text and b"split_version:" not in text


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list) else [value]


def _resolve_configs(arguments: list[str]) -> tuple[list[str], list[Path]]:
    """Replace the names of shipped configs by their paths."""
    words = [
        part
        for word in arguments
        for part in (word.split("=", 1) if word.startswith("--config=") else [word])
    ]
    at = [number + 1 for number, word in enumerate(words[:-1]) if word in ("--config", "-c")]
    for number in at:
        words[number] = str(find_config(words[number]))
    return words, [Path(words[number]) for number in at]


def _place_wandb_run(logger: Namespace, folder: Path, group: Path | None) -> None:
    arguments, name = logger.init_args, folder.resolve().name
    if group and group != folder:
        name = f"{group.resolve().name}-fold{name}"
    arguments.name, arguments.save_dir = arguments.name or name, str(folder)
    if group and not arguments.get("group") and not os.environ.get("WANDB_RUN_GROUP"):
        logger.dict_kwargs = {"group": group.resolve().name, **logger.get("dict_kwargs", {})}
