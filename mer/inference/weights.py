"""Saving and loading a model's networks. Loading runs no code from the folder."""

import os
import shutil
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import safetensors.torch
from torch import Tensor, nn

from mer.data.provenance import Provenance
from mer.files import atomic
from mer.inference.card import FROZEN, Card, weights_name
from mer.inference.checksums import is_damaged
from mer.inference.kept import drop_graphs
from mer.inference.residuals import intervals_of_runs
from mer.messages import MerError
from mer.nn.base import Network
from mer.nn.heads.classifier import Classifier
from mer.nn.rebuild import rebuild
from mer.targets.intervals import Intervals

FEATURES = "network.features."


class Member(nn.Module):
    """One trained network with its final classifier, under the names that a task gives them."""

    def __init__(self, network: Network, classifier: Classifier) -> None:
        super().__init__()
        self.network, self.classifier = network, classifier


def save_model(
    folder: Path,
    member: Member,
    provenance: Provenance,
    frozen_twin: Path | None = None,
    intervals: Intervals | None = None,
) -> None:
    """Write a model. `frozen_twin` is a model folder with the same frozen weights, whose file is shared."""
    drop_graphs(folder)
    network, state = member.network, member.state_dict()
    if frozen_twin:
        _share(frozen_twin / FROZEN, folder / FROZEN)
    else:
        _write(folder / FROZEN, {key: value for key, value in state.items() if key.startswith(FEATURES)})
    _write(
        folder / weights_name(0), {key: value for key, value in state.items() if not key.startswith(FEATURES)}
    )
    reach = None if network.spec.context else getattr(network, "reach", None)
    intervals = intervals or Intervals()
    Card(
        replace(network.spec, corpora=()),
        network.class_path,
        network.settings,
        [network.spec.scales],
        reach,
        provenance,
        [network.spec.untrained],
        intervals=intervals.songs,
        step_intervals=intervals.steps,
    ).write(folder)


def join_models(folder: Path, parts: Sequence[Path]) -> None:
    """Write the model whose prediction is the mean of the `parts`, which share their frozen features."""
    drop_graphs(folder)
    cards = [Card.read(part) for part in parts]
    _share(parts[0] / FROZEN, folder / FROZEN)
    for number, part in enumerate(parts):
        _share(part / weights_name(0), folder / weights_name(number))
    scales = [card.spec.scales for card in cards]
    widest = tuple(
        (float(bounds.min()), float(bounds.max())) for bounds in np.array(list(zip(*scales, strict=True)))
    )
    seen = replace(reduce(Provenance.then, (card.provenance for card in cards)), inputs={})
    intervals = intervals_of_runs(cards[0].spec, parts)
    replace(
        cards[0],
        spec=replace(cards[0].spec, scales=widest),
        member_scales=scales,
        provenance=seen,
        member_untrained=[card.member_untrained[0] for card in cards],
        intervals=intervals.songs,
        step_intervals=intervals.steps,
    ).write(folder)


def load_members(folder: Path, card: Card, trust_code: bool = False) -> list[Member]:
    """The model's members, which share one set of features."""
    members: list[Member] = []
    frozen = read_tensors(folder / FROZEN)
    try:
        for number, network in enumerate(_blank_networks(card, trust_code)):
            network.build(replace(card.spec, scales=card.member_scales[number]))
            member = Member(network, Classifier())
            member.load_state_dict(frozen | read_tensors(folder / weights_name(number)))
            members.append(member.eval().requires_grad_(False))
    except (TypeError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise MerError(f"{folder} is damaged: its weights and model.json do not fit ({cause}).") from error
    return members


def _blank_networks(card: Card, trust_code: bool) -> list[Network]:
    """One for each member. They are copies of the first where that is safe, since an encoder takes a second to make."""
    first = rebuild(card.class_path, card.settings, trust_code)
    networks = [first]
    for _ in card.member_scales[1:]:
        # A user's code may hold closures, which in a copy would still reach the first network's layers.
        if trust_code:
            networks.append(rebuild(card.class_path, card.settings, trust_code))
            networks[-1].features = first.features
        else:
            networks.append(deepcopy(first, {id(module): module for module in first.features.modules()}))
    return networks


def load_frozen(network: Network, folder: Path) -> None:
    """Give the network a saved model's frozen features."""
    frozen = read_tensors(folder / FROZEN)
    network.features.load_state_dict({key.removeprefix(FEATURES): value for key, value in frozen.items()})


def load_trained(network: Network, folder: Path) -> None:
    """Give the network a saved model's trained weights. The head is kept only if it gives the same things."""
    same_head, own = Card.read(folder).spec.names == network.spec.names, network.state_dict()
    stored = {
        key.removeprefix("network."): value for key, value in read_tensors(folder / weights_name(0)).items()
    }
    kept = {key: value for key, value in stored.items() if same_head or not key.startswith("head.")}
    network.load_state_dict(
        {k: v for k, v in kept.items() if k in own and own[k].shape == v.shape}, strict=False
    )


def read_tensors(path: Path) -> dict[str, Tensor]:
    damaged = MerError(f"{path} is missing or damaged; copy the model again.")
    try:
        if is_damaged(path.parent, path):
            raise damaged
        return safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise damaged from error


def _write(path: Path, tensors: dict[str, Tensor]) -> None:
    with atomic(path) as partial:
        partial.write_bytes(
            safetensors.torch.save({k: v.cpu().contiguous().clone() for k, v in tensors.items()})
        )


def _share(source: Path, target: Path) -> None:
    """A hard link where the file system has them, since an encoder's weights run to hundreds of MB."""
    with atomic(target) as partial:
        try:
            os.link(source, partial)
        except OSError:
            shutil.copyfile(source, partial)
