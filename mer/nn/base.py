"""The contract between networks and the rest of `mer`.

A network has two parts. Its `features` are frozen functions of the audio, computed once and cached. Its
`forward` takes a padded batch of them, and holds all that is trained.
"""

import hashlib
import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from mer.nn.caching import arithmetic, contents, forget, without_autocast
from mer.nn.settings import Configured
from mer.targets import Spec


class Steps(NamedTuple):
    """Sequences padded at their ends with zeros: `values` (batch, steps, ...), `mask` (batch, steps) bool."""

    values: Tensor
    mask: Tensor


Inputs = dict[str, Steps]
"""A batch of each feature, by name. A forecast also gets `past`, the labels of its context."""


class Batch(NamedTuple):
    """Inputs with their labels.

    Attributes:
        target: Ratings on 0..1, (batch, targets) or (batch, steps, targets), NaN where not rated; class
            numbers, (batch,); or tags as 1, 0 or NaN, (batch, tags).
        item: (batch,) each item's number within its part of the split.
        group: (batch,) each item's group, as a number.
        corpus: (batch,) each item's place in the spec's `corpora`, where there are several; else None.
        weight: (batch,) how much each item counts, where there are several corpora; else None.
    """

    inputs: Inputs
    target: Tensor
    item: Tensor
    group: Tensor
    corpus: Tensor | None = None
    weight: Tensor | None = None


class Output(NamedTuple):
    """What a network gives.

    Attributes:
        values: Ratings on 0..1 or class logits: (batch, outputs), or (batch, steps, outputs) for curves.
        embedding: (batch, width) what a final classifier is fitted on.
        attention: (batch, steps) weights over time.
    """

    values: Tensor
    embedding: Tensor | None = None
    attention: Tensor | None = None


class Feature(Configured):
    """A frozen function from audio, (batch, samples), to a sequence, (batch, steps, ...).

    Clips of one batch have one length, so padding never reaches a feature. A curve network's features
    give `mer.steps.count_steps` steps.

    Attributes:
        dim: Values in a step.
        variants: How many augmented forms of a clip `extract` adds, for training alone.
        version: Raise it when the code changes the values, so that cached ones are not used.
    """

    dim: int
    variants: int = 0
    version: int = 1

    @without_autocast
    def extract(self, clips: Sequence[Tensor], seeds: Sequence[int]) -> list[Tensor]:
        """What is cached of clips of any lengths: (steps, 1 + variants, ...) each, the plain form first.

        A feature with variants overrides this, and draws each clip's from its seed.
        """
        by_length = defaultdict(list)
        for number, clip in enumerate(clips):
            by_length[len(clip)].append(number)
        values: dict[int, Tensor] = {}
        for numbers in by_length.values():
            values |= zip(numbers, self(torch.stack([clips[number] for number in numbers])), strict=True)
        return [values[number].unsqueeze(1) for number in range(len(clips))]

    @property
    def value_groups(self) -> tuple[str, ...]:
        """The name of each value's group, if the feature has an attribute `groups` that gives them."""
        names = getattr(self, "groups", ())
        return tuple(names) if isinstance(names, tuple | list) and len(names) == self.dim else ()

    def _finish_settings(self, arguments: dict[str, Any] | None) -> None:
        # Checkpoints leave a pretrained feature out, but a subclass may hold weights that no download has.
        if arguments is not None and "pretrained" not in arguments:
            self.settings.pop("pretrained", None)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "extract" in vars(cls):
            cls.extract = without_autocast(cls.extract)  # type: ignore[method-assign]

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        forget(self)  # Tensors made in inference mode do not count the writes to them.
        super()._load_from_state_dict(*args, **kwargs)

    def cache_key(self, device: torch.device) -> str:
        """All that shapes the values that `device` computes: `key`, and the device's arithmetic."""
        return f"{self.key} {arithmetic(device)}"

    @property
    def key(self) -> str:
        """A hash of the class, version, settings, layers, weights and tables, as they are now."""
        settings = {name: value for name, value in self.settings.items() if name != "pretrained"}
        described = json.dumps([self.class_path, self.version, settings, contents(self)], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:32]


class Network(Configured, records=False):
    """Frozen features, and a trainable function of them.

    `__init__` makes the features. A setting named `pretrained` is turned off when a saved model is
    loaded, since the weights then come from its folder.

    Attributes:
        jobs: The kinds of label that it can learn: `clip`, `curve`, `forecast`, `class` or `tags`.
        sample_rate: The rate at which its features take audio.
        graphable: Whether `forward` never waits on the device, so that a CUDA graph can record it.
        rebuilt: Whether it was made to take stored weights, and so has no training ahead to remark on.
        seen: Records of what the weights have seen, as plain dictionaries. They follow the weights into
            another task and, through `state_dict`, into another network.
    """

    jobs: tuple[str, ...]
    graphable: bool = False
    rebuilt: bool = False
    sample_rate: int
    spec: Spec

    def __init__(self, sample_rate: int, features: dict[str, Feature]) -> None:
        super().__init__()
        self.sample_rate = sample_rate
        self.features = nn.ModuleDict(features).requires_grad_(False).eval()
        self.seen: list[dict[str, Any]] = []
        self.register_state_dict_post_hook(_add_records)

    @property
    def named_features(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if isinstance(feature, Feature)}

    def build(self, spec: Spec) -> None:
        """Make the layers whose size depends on the data. Those that depend on the targets go in `head`."""
        self.spec = spec

    def inherit(self, spec: Spec) -> None:
        """Add to `seen` the record of any model whose answers it would start from, for these labels."""

    def prepare(self, train: Iterable[Batch]) -> None:
        """Fit what needs no gradients, such as scalers or a ridge regression, on the training items.

        `train` may be read many times. It gives whole clips or songs, and no augmented variants.
        """

    @abstractmethod
    def forward(self, inputs: Inputs) -> Output: ...

    def _load_from_state_dict(
        self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        metadata = args[0]
        self.seen = [*self.seen, *(record for record in metadata.get("seen", ()) if record not in self.seen)]
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _add_records(network: Network, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    metadata["seen"] = network.seen


class Fitted(nn.Module):
    """A module whose buffers take their sizes from the data, and so from the file that they are loaded from."""

    def _load_from_state_dict(
        self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if prefix + name in state_dict:
                setattr(self, name, torch.empty_like(state_dict[prefix + name], device=buffer.device))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
