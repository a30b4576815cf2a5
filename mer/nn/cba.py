"""CBA: a CNN on the spectrogram, a BiGRU over its time axis, and attention."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from mer.messages import MerError
from mer.nn import images
from mer.nn.backbone import Backbone, TimmName
from mer.nn.base import Batch, Feature, Inputs, Network, Output, Steps
from mer.nn.descriptors import Descriptors
from mer.nn.layers import (
    EXAMPLES,
    AdditivePooling,
    Bidirectional,
    MeanPooling,
    MovingStandardizer,
    SelfAttentionPooling,
    Standardizer,
    evaluating,
    scale,
    summarize,
)
from mer.nn.parts import (
    BackbonePart,
    FrontendPart,
    PoolingPart,
    SequencePart,
    any_part,
    make_pooling,
    make_sequence,
    pool,
)
from mer.nn.waveforms import Waveform, join
from mer.targets import Spec


class CBA(Network):
    """CNN, BiGRU and attention, each of which can be switched off or replaced by a part (docs/parts.md).

    Args:
        backbone: A timm model's name, or a part; `none` for descriptors alone.
        pretrained: Start a timm backbone from its ImageNet weights.
        finetune: Run the front end, the augmentation and the backbone on waveforms in every step, and train
            the backbone. A frozen one runs once for each clip and view.
        frontend: The spectrogram, or a part.
        train_frontend: Train the spectrogram's kernels.
        image_size: The side of the image.
        squeeze: Squeeze the clip into one image, as the paper does; else keep the spectrogram's length.
        views: Augmented images of each training clip; 0 turns augmentation off. A backbone that runs in
            every epoch gets fresh ones.
        standardize: Standardise the features by the training clips' statistics.
        descriptors: Descriptors or groups of them to fuse with the image, such as mfcc or timbre.
        image_width: What a step of the image is projected to.
        descriptor_width: What a step of the descriptors is projected to.
        hidden: The GRU's state in each direction.
        layers: BiGRU layers; 0 for none.
        attention: How steps are pooled.
        head: `linear` is a linear regression, with no activation in the projections or at the output.
        dropout: On the descriptors and after each layer.
        image_dropout: On the backbone's channels, which far outnumber the clips of most data sets.
        sample_rate: In Hz.
        sequence: A part in the place of the BiGRU, and so of `hidden` and `layers`.
        pooling: A part in the place of `attention`.
    """

    jobs = ("clip", "class", "tags")

    def __init__(
        self,
        backbone: TimmName | BackbonePart | None = "densenet121",
        pretrained: bool = True,
        finetune: bool = False,
        frontend: images.Frontend | FrontendPart = "mel",
        train_frontend: bool = False,
        image_size: int = 128,
        squeeze: bool = True,
        views: int = 2,
        standardize: bool = True,
        descriptors: tuple[str, ...] = ("timbre", "pitch", "rhythm", "vibrato"),
        image_width: int = 64,
        descriptor_width: int = 256,
        hidden: int = 128,
        layers: int = 3,
        attention: Literal["additive", "self", "none"] = "additive",
        head: Literal["sigmoid", "linear"] = "sigmoid",
        dropout: float = 0.2,
        image_dropout: float = 0.5,
        sample_rate: int = 22050,
        sequence: SequencePart | None = None,
        pooling: PoolingPart | None = None,
    ) -> None:
        backbone = None if str(backbone).lower() == "none" else backbone
        if not backbone and not descriptors:
            raise MerError("CBA needs a backbone or descriptors; both are switched off.")
        features: dict[str, Feature] = {}
        in_step = bool(backbone) and (finetune or train_frontend)
        tiling = (frontend, sample_rate, image_size, squeeze)
        if in_step:
            features["image"] = Waveform(images.TILE_HOP)
        elif backbone:
            features["image"] = images.TileColumns(*tiling, backbone, pretrained, views)
        if descriptors:
            features["descriptors"] = Descriptors(sample_rate, tuple(descriptors))
        super().__init__(sample_rate, features)

        self.finetune, self.augments, self.linear = finetune, bool(views), head == "linear"
        self.tiler = images.Tiler(*tiling, train_frontend) if in_step else None
        self.backbone = None
        dims = {name: feature.dim for name, feature in features.items()}
        self.scalers = nn.ModuleDict()
        if backbone and in_step:
            self.backbone = Backbone(backbone, pretrained, image_size)
            self.backbone = self.backbone.freeze_unused() if finetune else self.backbone.requires_grad_(False)
            dims["image"] = self.backbone.channels
        for name, dim in dims.items():
            scaler = MovingStandardizer if name == "image" and in_step else Standardizer
            self.scalers[name] = scaler(dim, EXAMPLES) if standardize else nn.Identity()
        step_parts = (sequence, pooling, frontend, backbone) if in_step else (sequence, pooling)
        self.graphable = (squeeze or not in_step) and not any_part(*step_parts)

        def projection(dim: int, width: int, rate: float) -> nn.Module:
            activation = nn.GELU() if head == "sigmoid" else nn.Identity()
            return nn.Sequential(nn.Dropout(rate), nn.Linear(dim, width), activation)

        self.projections = nn.ModuleDict()
        if backbone:
            self.projections["image"] = projection(dims["image"], image_width, image_dropout)
        if descriptors:
            dim = dims["descriptors"] * (2 if backbone else 1)
            self.projections["descriptors"] = projection(dim, descriptor_width, dropout)
        width = image_width * bool(backbone) + descriptor_width * bool(descriptors)
        self.gru: nn.Module | None = None
        if sequence:
            self.gru, width = make_sequence(sequence, width)
        elif layers:
            self.gru, width = Bidirectional("gru", width, hidden, layers, dropout), 2 * hidden
        poolings = {"additive": AdditivePooling, "self": SelfAttentionPooling}
        if pooling:
            self.pooling, width = make_pooling(pooling, width)
        else:
            self.pooling = poolings[attention](width) if attention in poolings else MeanPooling()
        self.width = width

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.head = nn.Linear(self.width, spec.outputs)

    def prepare(self, train: Iterable[Batch]) -> None:
        with evaluating(self):
            for name, scaler in self.scalers.items():
                if isinstance(scaler, Standardizer):
                    steps = (batch.inputs[name] for batch in train)
                    scaler.fit(map(self._columns, steps) if name == "image" else steps)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.backbone is not None and not self.finetune:
            self.backbone.eval()
        return self

    def forward(self, inputs: Inputs) -> Output:
        parts = []
        if "image" in inputs:
            values, mask = self._columns(inputs["image"])
            parts.append(self.projections["image"](scale(self.scalers["image"], Steps(values, mask))))
        if "descriptors" in inputs:
            values, own_mask = inputs["descriptors"]
            values = self.scalers["descriptors"](values) * own_mask[..., None]
            if parts:
                values = summarize(Steps(values, own_mask), mask)
            else:
                mask = own_mask
            parts.append(self.projections["descriptors"](values))
        values = torch.cat(parts, -1)
        if self.gru is not None:
            values = self.gru(values, mask)
        embedding, attention = pool(self.pooling, values, mask)
        values = self.head(embedding).float()
        values = values + self.spec.middle if self.linear else self.spec.activate(values)
        return Output(values, embedding, attention)

    def _columns(self, image: Steps) -> Steps:
        """The backbone's steps, from the cache or by running it."""
        if self.backbone is None or self.tiler is None:
            return image
        frames = image.mask.sum(1)
        tiles = self.tiler(join(image)[0], frames)
        mask = torch.arange(tiles.shape[1], device=frames.device) < self.tiler.count(frames)[:, None]
        # Picking the tiles waits on the device, but keeps padding out of the backbone's batch statistics.
        padded = not self.tiler.squeeze and not torch.compiler.is_exporting()
        flat = tiles[mask] if padded else tiles.flatten(0, 1)
        if self.training and self.augments:
            flat = images.augment(flat, torch.rand(len(flat), images.RANDOM_NUMBERS, device=flat.device))
        columns = self.backbone.columns(flat)
        if padded:
            columns = columns.new_zeros(*mask.shape, *columns.shape[1:]).index_put((mask,), columns)
        mask = mask[..., None].expand(-1, -1, columns.shape[-2]).flatten(1)
        return Steps(columns.reshape(*mask.shape, columns.shape[-1]), mask)

    def _load_from_state_dict(
        self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # In format 1, a backbone that ran in every step had a LayerNorm after it, and so no statistics.
        if self.backbone is not None and isinstance(self.scalers["image"], MovingStandardizer):
            has_image = f"{prefix}projections.image.1.weight" in state_dict
            if has_image and f"{prefix}scalers.image.mean" not in state_dict:
                self.scalers["image"] = nn.LayerNorm(self.backbone.channels, elementwise_affine=False)
                self.backbone.thaw_unused()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
