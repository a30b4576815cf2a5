"""Saving the model for prediction."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from mer import ranks
from mer.inference.blueprint import fits_blueprint
from mer.inference.card import Card
from mer.inference.kept import ADAPTED_CLASS
from mer.inference.weights import Member, save_model
from mer.messages import MerError, log


class SaveModel(Callback):
    """At the end of a fit, writes the model folder that `mer.load` and `mer predict --model` take.

    Args:
        folder: Where to write it.
        frozen_twin: A model folder with the same frozen weights, whose file is then shared.
        graphs: Where that is quick, keep the model's ONNX graphs too, with which it predicts without torch.
    """

    def __init__(self, folder: str | Path, frozen_twin: Path | None = None, graphs: bool = True) -> None:
        self.folder, self.frozen_twin, self.graphs = Path(folder), frozen_twin, graphs

    def on_fit_end(self, trainer: Trainer, task: Any) -> None:
        def save() -> None:
            member = Member(task.network, task.classifier)
            save_model(self.folder, member, task.provenance, self.frozen_twin, task.intervals)
            if self.graphs:
                keep_if_quick(self.folder)

        ranks.on_first(save)


def keep_if_quick(folder: Path) -> None:
    """Keep a new model's graphs where that takes only seconds. The model is whole without them."""
    card = Card.read(folder)
    if not (card.class_path == ADAPTED_CLASS or fits_blueprint(card)):
        return
    from mer.inference.keeping import keep

    try:
        # Building the network again draws random weights, which must not change what follows in a run.
        with torch.random.fork_rng([]):
            keep(folder)
    except MerError as error:
        log.info(f"{error} Predictions will go through torch.")
