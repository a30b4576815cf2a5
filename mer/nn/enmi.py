"""ENMI: descriptors and EfficientNet image features of each half second, into Music Informer."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mer.messages import MerError
from mer.nn.backbone import Backbone, TimmName
from mer.nn.base import Batch, Feature, Inputs, Network, Output, Steps
from mer.nn.descriptors import Descriptors
from mer.nn.images import Frontend, StepImages, embed_segments, step_spectrogram
from mer.nn.informer import MusicInformer
from mer.nn.layers import EXAMPLES, MovingStandardizer, Standardizer, evaluating, full_mask, scale
from mer.nn.parts import BackbonePart, FrontendPart, SequencePart, any_part, as_part, make_sequence
from mer.nn.waveforms import Segments
from mer.targets import Spec


class ENMI(Network):
    """Forecasts a curve from its past and the audio, or recognises it from the audio alone.

    Args:
        descriptors: Descriptors or groups of them; [] for none.
        image: An image of each half second, one of the whole song, or none.
        backbone: The timm model that sees the images, or a part (docs/parts.md).
        pretrained: Use a timm model's ImageNet weights.
        image_size: The side of an image.
        image_width: What the backbone's values are projected to.
        predict: A forecast gives the change from the last label or, as in the paper, the value itself.
        width: Music Informer's model size.
        heads: Attention heads.
        layers: Layers of the encoder, and of the decoder.
        dropout: After each of Music Informer's blocks.
        image_dropout: On the backbone's values.
        audio_dropout: On the descriptors and the projected image values.
        sample_rate: In Hz.
        finetune: Run the front end and the backbone on each half second's waveform in every step, and train
            the backbone.
        frontend: The images' spectrogram, or a part.
        sequence: A part in the place of Music Informer, and so of `width`, `heads`, `layers` and `dropout`.
    """

    jobs = ("curve", "forecast")

    def __init__(
        self,
        descriptors: tuple[str, ...] = ("physical", "theory"),
        image: Literal["segment", "song", "none"] = "segment",
        backbone: TimmName | BackbonePart = "efficientnet_b0",
        pretrained: bool = True,
        image_size: int = 224,
        image_width: int = 10,
        predict: Literal["change", "absolute"] = "change",
        width: int = 512,
        heads: int = 8,
        layers: int = 2,
        dropout: float = 0.1,
        image_dropout: float = 0.7,
        audio_dropout: float = 0.1,
        sample_rate: int = 22050,
        finetune: bool = False,
        frontend: Frontend | FrontendPart = "mel",
        sequence: SequencePart | None = None,
    ) -> None:
        if width % (2 * heads):
            raise MerError(f"ENMI's width, {width}, must be a multiple of twice its {heads} heads.")
        if finetune and image != "segment":
            raise MerError(
                f"ENMI is fine-tuned on an image of each segment, but its image is set to {image}."
            )
        features: dict[str, Feature] = {}
        if descriptors:
            features["descriptors"] = Descriptors(sample_rate, tuple(descriptors))
        if finetune:
            features["image"] = Segments(sample_rate)
        elif image != "none":
            features["image"] = StepImages(sample_rate, backbone, pretrained, image_size, image, frontend)
        super().__init__(sample_rate, features)
        self.predict, self.sizes = predict, (width, heads, layers, dropout)
        self.sequence = as_part(sequence) or sequence
        self.graphable = not (sequence or (finetune and any_part(frontend, backbone)))
        self.spectrogram = step_spectrogram(frontend, sample_rate) if finetune else None
        self.backbone = Backbone(backbone, pretrained, image_size).freeze_unused() if finetune else None
        dims = {name: feature.dim for name, feature in features.items()}
        self.scalers = nn.ModuleDict({name: Standardizer(dim, EXAMPLES) for name, dim in dims.items()})
        if self.backbone is not None:
            dims["image"] = self.backbone.channels
            self.scalers["image"] = MovingStandardizer(dims["image"], EXAMPLES)
        self.audio_dim = features["descriptors"].dim if descriptors else 0
        self.audio_dropout = nn.Dropout(audio_dropout)
        if image != "none":
            self.projection = nn.Sequential(nn.Dropout(image_dropout), nn.Linear(dims["image"], image_width))
            self.audio_dim += image_width

    def build(self, spec: Spec) -> None:
        super().build(spec)
        if not spec.horizon and not self.audio_dim:
            raise MerError("Recognition needs descriptors or image features; both are switched off.")
        self.predicts_change = spec.horizon > 0 and self.predict == "change"
        label_dim = spec.outputs * ((spec.horizon > 0) + self.predicts_change)
        dim, width = self.audio_dim + label_dim, self.sizes[0]
        self.informer, width = (
            make_sequence(self.sequence, dim) if self.sequence else (MusicInformer(dim, *self.sizes), width)
        )
        self.head = _Head(width, spec.outputs)

    def prepare(self, train: Iterable[Batch]) -> None:
        with evaluating(self):
            for name, scaler in self.scalers.items():
                assert isinstance(scaler, Standardizer)
                scaler.fit(self._steps(name, batch.inputs) for batch in train)
        if self.spec.over_time:
            self.head.level.fit(_rated(batch.target) for batch in train)
        if self.predicts_change:
            self.head.change.fit(_rated(batch.target.diff(dim=1)) for batch in train)

    def forward(self, inputs: Inputs) -> Output:
        audio = self._audio(inputs)
        if not self.spec.horizon:
            assert audio is not None
            audio = Steps(self.audio_dropout(audio.values), audio.mask)
            decoded = self.informer(*audio) if self.sequence else self.informer(audio, audio)
            return Output(self.head.as_level(decoded))

        past, context, horizon = inputs["past"].values, self.spec.context, self.spec.horizon
        last = past[:, -1:]
        labels = self.head.level(past)
        if self.predicts_change:
            # A step's change is a twentieth of the labels' spread, too small to be read from the levels.
            labels = torch.cat([labels, (past - last) / self.head.change.std], -1)
        # The horizon's steps hold the last label, and no audio unless the spec allows it.
        values = torch.cat([labels, labels[:, -1:].expand(-1, horizon, -1)], 1)
        if audio is not None:
            heard = audio.values
            if self.predicts_change:
                # Labels move when the sound does; its level only lets the network tell songs apart.
                heard = heard - heard[:, :context].mean(1, keepdim=True)
            heard = self.audio_dropout(heard) * audio.mask[..., None]
            values = torch.cat([F.pad(heard, (0, 0, 0, context + horizon - heard.shape[1])), values], -1)
        if self.sequence:
            decoded = self.informer(*full_mask(values))[:, context:]
        else:
            decoded = self.informer(full_mask(values[:, :context]), full_mask(values[:, context - 1 :]))[
                :, 1:
            ]
        if self.predicts_change:
            return Output(last + self.head.as_change(decoded).cumsum(1))
        return Output(self.head.as_level(decoded))

    def _audio(self, inputs: Inputs) -> Steps | None:
        parts = []
        for name, scaler in self.scalers.items():
            steps = self._steps(name, inputs)
            parts.append(self.projection(scale(scaler, steps)) if name == "image" else scale(scaler, steps))
        return Steps(torch.cat(parts, -1), steps.mask) if parts else None

    def _steps(self, name: str, inputs: Inputs) -> Steps:
        """A feature's steps, from the cache or by running the backbone."""
        if name != "image" or self.spectrogram is None or self.backbone is None:
            return inputs[name]
        segments, mask = inputs[name]
        if self.training:
            # A short song repeats in its padding, so that the backbone's batch statistics are of music alone.
            rows = torch.arange(mask.shape[1], device=mask.device) % mask.sum(1, keepdim=True).clamp_min(1)
            segments = segments.take_along_dim(rows[..., None], 1)
        return Steps(embed_segments(self.spectrogram, self.backbone, segments) * mask[..., None], mask)


class _Head(nn.Module):
    """A dense layer on each step, in units of the labels' spread or of their usual change."""

    def __init__(self, width: int, targets: int) -> None:
        super().__init__()
        self.level, self.change, self.dense = (
            Standardizer(targets),
            Standardizer(targets),
            nn.Linear(width, targets),
        )
        # Training starts from the baseline: the mean, or the last label.
        nn.init.zeros_(self.dense.weight)
        nn.init.zeros_(self.dense.bias)

    def as_level(self, decoded: Tensor) -> Tensor:
        return self.dense(decoded).float() * self.level.std + self.level.mean

    def as_change(self, decoded: Tensor) -> Tensor:
        return self.dense(decoded).float() * self.change.std


def _rated(curves: Tensor) -> Steps:
    return Steps(curves, curves.isfinite().any(-1))
