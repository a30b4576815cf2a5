"""A backbone that runs in every step would see the same images for each set of concepts, a hundred times over."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from mer.nn.backbone import Backbone


class Remembering:
    """Keeps a backbone's columns of each image that it sees."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._seen: dict[bytes, Tensor] = {}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        vars(self._backbone)["columns"] = self._columns
        try:
            yield
        finally:
            vars(self._backbone).pop("columns", None)

    def _columns(self, images: Tensor) -> Tensor:
        keys = [hashlib.sha256(image.tobytes()).digest() for image in images.float().cpu().numpy()]
        if new := {key: place for place, key in enumerate(keys) if key not in self._seen}:
            self._seen |= zip(new, Backbone.columns(self._backbone, images[list(new.values())]), strict=True)
        return torch.stack([self._seen[key] for key in keys])
