"""Descriptors of timbre, pitch, rhythm and vibrato, one set each half second. See `docs/features.md`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mer.messages import MerError, suggest
from mer.nn.base import Feature
from mer.nn.descriptors.analysis import STEP_FRAMES, Sound, Stft
from mer.nn.descriptors.pitch import Pitch
from mer.nn.descriptors.rhythm import Rhythm
from mer.nn.descriptors.timbre import Timbre
from mer.nn.descriptors.vibrato import Vibrato
from mer.nn.past import Past, with_past
from mer.nn.spectra import in_float32, to_length
from mer.steps import count_steps

FAMILIES: dict[str, type[nn.Module]] = {
    "timbre": Timbre,
    "pitch": Pitch,
    "rhythm": Rhythm,
    "vibrato": Vibrato,
}
GROUPS = {
    group: tuple(name for name, method in vars(family).items() if hasattr(method, "columns"))
    for group, family in FAMILIES.items()
}
PHYSICAL = ("mfcc", "centroid", "bandwidth", "flatness", "contrast", "roughness", "zero_crossings")
THEORY = ("chroma", "tempogram", "tonal_centroid")
ALL = tuple(name for names in GROUPS.values() for name in names)

CPU_BLOCK_STEPS = 48
GPU_BLOCK_STEPS = 4096
"""Steps analysed at once, over all clips. This bounds memory, and on a CPU keeps the spectra in its cache."""

_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names}
_SETS = {**GROUPS, "physical": PHYSICAL, "theory": THEORY, "all": ALL}


class Descriptors(Feature):
    """(batch, samples) -> (batch, steps, dim). A step hears at most 10.1 s, and nothing after its end.

    Args:
        names: Descriptors from `ALL`, keys of `GROUPS`, `physical`, `theory` or `all`. Each counts once.

    Attributes:
        columns: A name for each of the `dim` values.
    """

    version = 2

    def __init__(self, sample_rate: int, names: Sequence[str]) -> None:
        super().__init__()
        self.sample_rate = sample_rate
        self.names = _expand(names)
        self.stft = Stft(sample_rate)
        groups = dict.fromkeys(_GROUP_OF[name] for name in self.names)
        self.families = nn.ModuleDict({group: FAMILIES[group](self.stft) for group in groups})
        self.columns: tuple[str, ...] = tuple(
            column for name in self.names for column in getattr(FAMILIES[_GROUP_OF[name]], name).columns
        )
        self.dim = len(self.columns)

    @in_float32
    def forward(self, audio: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return self.advance(audio, {})
        steps, hop = count_steps(audio.shape[1], self.sample_rate), STEP_FRAMES * self.stft.hop
        block = CPU_BLOCK_STEPS if audio.device.type == "cpu" else GPU_BLOCK_STEPS
        results = []
        for clips in audio[:, : steps * hop].split(max(1, block // steps)):
            past: Past = {}
            results.append(torch.cat([self.advance(part, past) for part in clips.split(block * hop, 1)], 1))
        return torch.cat(results)

    def advance(self, audio: Tensor, past: Past) -> Tensor:
        """The steps that follow those that have left `past`. Only a recording's last may be incomplete."""
        size, hop = self.stft.size, self.stft.hop
        frames = count_steps(audio.shape[1], self.sample_rate) * STEP_FRAMES
        ends = (torch.arange(frames, device=audio.device).reshape(1, -1, 1) + 1) * hop
        # A frame is whole if the first and the last of the hops that it spans are.
        heard, earlier = (ends <= audio.shape[1]).float(), (size - 1) // hop
        whole = heard * with_past(past, "heard", heard, earlier)[:, :-earlier]
        block = with_past(past, "audio", to_length(audio, frames * hop), size - hop)
        sound = Sound(self.stft, block, whole, past)
        return torch.cat([getattr(self.families[_GROUP_OF[name]], name)(sound) for name in self.names], 2)


def _expand(names: Sequence[str]) -> tuple[str, ...]:
    names = [names] if isinstance(names, str) else names
    if not names:
        raise MerError(f"No descriptors are named. {suggest('', _SETS)}")
    for name in names:
        if name not in _SETS and name not in ALL:
            raise MerError(f"No descriptor is called {name}. {suggest(name, [*_SETS, *ALL])}")
    return tuple(dict.fromkeys(member for name in names for member in _SETS.get(name, (name,))))
