"""The training baselines, as a competent user would write them: features by librosa and Pillow, computed once
on all cores, then stock Lightning in float32 with loader workers.

python -m benchmarks.stock {cba,cba_finetuned,enmi,sa_bilstm} TABLE EPOCHS ACCELERATOR FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import pandas as pd
import timm
import torch
from joblib import Parallel, cpu_count, delayed
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import rnn
from torch.utils.data import DataLoader
from torchaudio.transforms import FrequencyMasking, TimeMasking

from benchmarks import reference
from benchmarks.clock import Clock
from mer.nn.hub import fetch
from mer.nn.informer import MusicInformer
from mer.nn.layers import AdditivePooling, full_mask

Items = list[tuple[Tensor, ...]]


class Stock(lightning.LightningModule):
    """`forward` takes a batch and gives its loss."""

    def training_step(self, batch: tuple[Tensor, ...]) -> Tensor:
        return self(*batch)

    def validation_step(self, batch: tuple[Tensor, ...]) -> None:
        self.log("loss", self(*batch), batch_size=len(batch[0]))

    test_step = validation_step

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam([p for p in self.parameters() if p.requires_grad], 2e-4)


class CBA(Stock):
    def __init__(self, dim: int, finetune: bool) -> None:
        super().__init__()
        self.finetune = finetune
        self.cnn = backbone("densenet121", not finetune, global_pool="").requires_grad_(finetune)
        self.image = nn.Sequential(nn.Dropout(0.5), nn.Linear(1024, 64), nn.GELU())
        self.descriptors = nn.Sequential(nn.Dropout(0.2), nn.Linear(dim, 256), nn.GELU())
        self.gru = nn.GRU(320, 128, 3, batch_first=True, dropout=0.2, bidirectional=True)
        self.pooling, self.head = AdditivePooling(256), nn.Linear(256, 2)

    def forward(self, images: Tensor, descriptors: Tensor, ratings: Tensor) -> Tensor:
        columns = self.cnn.train(self.training and self.finetune)(as_pixels(images)).mean(2).transpose(1, 2)
        steps = self.gru(torch.cat([self.image(columns), self.descriptors(descriptors)], -1))[0]
        return F.l1_loss(self.head(self.pooling(*full_mask(steps))[0]).sigmoid(), ratings)


class CBAFromWaveforms(CBA):
    """nnAudio's mel layer and the augmentation run in the step."""

    def __init__(self, dim: int) -> None:
        from nnAudio.features import MelSpectrogram

        super().__init__(dim, finetune=True)
        self.mel = MelSpectrogram(reference.RATE, 2048, n_mels=128, hop_length=reference.HOP, verbose=False)
        self.masks = nn.Sequential(TimeMasking(19, iid_masks=True), FrequencyMasking(19, iid_masks=True))

    def forward(self, audio: Tensor, descriptors: Tensor, ratings: Tensor) -> Tensor:
        levels = ((10 * self.mel(audio).clamp_min(1e-10).log10() + 50) * 255 / 90).clamp(0, 255)
        images = F.interpolate(levels[:, None], (128, 128), mode="area")
        if self.training:
            images = self.masks(
                images.roll(int(torch.randint(128, ())), 3)
                + 17 * (torch.rand_like(images[..., :1, :1]) - 0.5)
            )
        return super().forward(images[:, 0], descriptors, ratings)


class ENMI(Stock):
    def __init__(self) -> None:
        super().__init__()
        self.image = nn.Sequential(nn.Dropout(0.5), nn.Linear(1280, 10))
        self.informer, self.head = MusicInformer(45, 512, 8, 2, 0.1), nn.Linear(512, 2)

    def forward(self, images: Tensor, descriptors: Tensor, labels: Tensor) -> Tensor:
        past = torch.cat([self.image(images), descriptors, labels[:, :2]], -1)
        decoded = self.informer(full_mask(past), full_mask(F.pad(past[:, 1:], (0, 0, 0, 2))))[:, 1:]
        errors = labels[:, 1:2] + self.head(decoded) - labels[:, 2:].nan_to_num()
        return (errors * labels[:, 2:].isfinite()).square().mean()


class SABiLSTM(Stock):
    def __init__(self) -> None:
        super().__init__()
        self.dense, self.convolution = nn.Linear(36, 64), nn.Conv1d(64, 64, 9, 4, padding=4)
        self.lstm = nn.LSTM(64, 128, batch_first=True, bidirectional=True)
        self.dropout, self.pooling, self.head = nn.Dropout(0.1), AdditivePooling(256), nn.Linear(256, 7)

    def forward(self, frames: Tensor, lengths: Tensor, classes: Tensor) -> Tensor:
        dense = F.leaky_relu(self.dense(frames)).transpose(1, 2)
        values = F.leaky_relu(self.convolution(dense)) + F.avg_pool1d(dense, 4, ceil_mode=True)
        lengths = (lengths[:, 0] + 3) // 4
        packed = rnn.pack_padded_sequence(self.dropout(values).transpose(1, 2), lengths.cpu(), True, False)
        steps = self.dropout(rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0])
        mask = torch.arange(steps.shape[1], device=self.device) < lengths[:, None]
        return F.cross_entropy(self.head(self.pooling(steps, mask)[0]), classes[:, 0])


class Augmented(torch.utils.data.Dataset):
    def __init__(self, items: Items) -> None:
        self.items, self.masks = items, nn.Sequential(TimeMasking(19), FrequencyMasking(19))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        image, *rest = self.items[index]
        return self.masks(image.roll(int(torch.randint(128, ())), 1) + 17 * (torch.rand(()) - 0.5)), *rest


def backbone(name: str, pretrained: bool, **options: Any) -> nn.Module:
    return fetch(name, lambda: timm.create_model(name, pretrained, num_classes=0, **options))


def as_pixels(images: Tensor) -> Tensor:
    return ((images[:, None] / 255 - 0.45) / 0.225).repeat(1, 3, 1, 1)


def pad(items: Items) -> list[Tensor]:
    return [rnn.pad_sequence(list(column), True) for column in zip(*items, strict=True)]


def compute(function: Callable[[Path], Any], files: list[Path]) -> list[Any]:
    return Parallel(-1)(delayed(function)(file) for file in files)


def standardize(arrays: list[np.ndarray]) -> list[Tensor]:
    rows = np.concatenate(arrays)
    mean, spread = rows.mean(0), rows.std(0) + 1e-6
    return [torch.tensor((array - mean) / spread, dtype=torch.float32) for array in arrays]


def prepare(
    name: str, files: list[Path], rows: list[pd.DataFrame], device: str
) -> tuple[Stock, list[Items], int]:
    """The module, each clip's items, and the batch size."""
    if name == "sa_bilstm":
        classes = pd.factorize(pd.Series([clip["label"].iloc[0] for clip in rows]))[0]
        frames = standardize(compute(reference.cepstra, files))
        return (
            SABiLSTM(),
            [[(f, torch.tensor([len(f)]), torch.tensor([c]))] for f, c in zip(frames, classes, strict=True)],
            32,
        )
    labels = [torch.tensor(clip[["valence", "arousal"]].to_numpy(np.float32)) for clip in rows]
    features = {
        "enmi": reference.enmi_features,
        "cba": reference.cba_features,
        "cba_finetuned": reference.cba_audio,
    }
    images, descriptors = zip(*compute(features[name], files), strict=True)
    clips = zip(map(torch.tensor, images), standardize(descriptors), labels, strict=True)
    if name != "enmi":
        items = [[(image.float(), described, (rated[0] - 1) / 8)] for image, described, rated in clips]
        dim = descriptors[0].shape[1]
        return CBA(dim, False) if name == "cba" else CBAFromWaveforms(dim), items, 64
    cnn = backbone("efficientnet_b0", True).eval().requires_grad_(False).to(device)
    items = []
    for segments, described, curve in clips:
        seen, curve = cnn(as_pixels(segments.to(device))).cpu(), F.pad(curve, (0, 0, 0, 1), value=torch.nan)
        items.append(
            [(seen[i : i + 2], described[i : i + 2], curve[i : i + 4]) for i in range(len(curve) - 3)]
        )
    return ENMI(), items, 128


def main(name: str, table: str, epochs: str, accelerator: str, folder: str) -> None:
    names, rows = zip(*pd.read_csv(table).groupby("file"), strict=True)
    module, items, batch_size = prepare(
        name, [Path(table).parent / file for file in names], list(rows), accelerator
    )
    loaders = {}
    for part in ("train", "val", "test"):
        chosen = [
            item
            for clip, own in zip(rows, items, strict=True)
            if clip["split"].iloc[0] == part
            for item in own
        ]
        loaders[part] = DataLoader(
            Augmented(chosen) if part == "train" and name == "cba" else chosen,
            batch_size,
            shuffle=part == "train",
            num_workers=min(4, cpu_count()),
            persistent_workers=True,
            pin_memory=accelerator == "cuda",
            collate_fn=pad if name in ("sa_bilstm", "cba_finetuned") else None,
        )
    trainer = lightning.Trainer(
        accelerator=accelerator,
        devices=1,
        max_epochs=int(epochs),
        callbacks=[Clock(), ModelCheckpoint(folder, monitor="loss")],
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(module, loaders["train"], loaders["val"])
    trainer.test(module, loaders["test"], ckpt_path="best", verbose=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
