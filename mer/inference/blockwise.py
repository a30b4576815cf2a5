"""CBA taken apart, so that its spectra can be computed block by block, in little memory and while it is decoded."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mer.inference.engine import TorchEngine
from mer.inference.kept import Blocks
from mer.inference.runtime import INPUT
from mer.nn.cba import CBA
from mer.nn.descriptors import Descriptors
from mer.nn.frontends import FftGammatonegram, FftMelSpectrogram, Spectrogram
from mer.nn.images import TileColumns
from mer.nn.layers import full_mask
from mer.nn.past import Carrying
from mer.steps import STEP_SECONDS


class Piece(NamedTuple):
    """A module of the waveform that carries its past, or whose frames each hear only the audio near them."""

    module: nn.Module
    blocks: Blocks


class Rest(nn.Module):
    """All that follows an engine's `pieces`, which are taken out of it. Other networks than CBA stay whole.

    Attributes:
        inputs: What `forward` takes: the output of each piece by its feature's name, and the waveform if needed.
    """

    def __init__(self, engine: TorchEngine) -> None:
        super().__init__()
        self.engine, network = engine, engine.members[0].network
        self.pieces = _take_pieces(engine.features, network.sample_rate) if type(network) is CBA else {}
        self.inputs = list(dict.fromkeys(name if name in self.pieces else INPUT for name in engine.features))

    def forward(self, *values: Tensor) -> Tensor:
        given = dict(zip(self.inputs, values, strict=True))
        return self.engine.answer(
            {
                name: full_mask(feature(given[name if name in given else INPUT]).float())
                for name, feature in self.engine.features.items()
            }
        )


def _take_pieces(features: nn.ModuleDict, sample_rate: int) -> dict[str, Piece]:
    pieces = {}
    for name, feature in list(features.items()):
        if isinstance(feature, Descriptors):
            hop = round(sample_rate * STEP_SECONDS)
            pieces[name] = Piece(Carrying(feature, torch.zeros(1, hop)), Blocks(1, hop, 0, 0))
            features[name] = nn.Identity()
        # Unless the clip is squeezed, it is the backbone whose memory grows with the length.
        elif isinstance(feature, TileColumns) and feature.tiler.squeeze:
            spectrogram = feature.tiler.spectrogram
            bank = spectrogram.power if isinstance(spectrogram, Spectrogram) else None
            if isinstance(bank, FftMelSpectrogram | FftGammatonegram):
                reach = -(-bank.n_fft // (2 * bank.stride))
                pieces[name] = Piece(spectrogram, Blocks(2, bank.stride, reach, reach))
                feature.tiler.spectrogram = nn.Identity()
    return pieces
