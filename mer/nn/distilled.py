"""The network of the packaged model: a distilled student and descriptors, under a kernel regression."""

import torch
from torch import Tensor, nn

from mer.nn.base import Feature, Inputs, Network, Output
from mer.nn.descriptors.levelled import SAMPLE_RATE, LevelledDescriptors
from mer.nn.descriptors.pitch import PITCH_CLASSES
from mer.nn.heads.moods import MoodRegression
from mer.nn.past import Past
from mer.nn.precision import autocast_off
from mer.nn.spectra import in_float32, to_length
from mer.nn.student import TEACHERS, Student
from mer.steps import STEP_SECONDS, count_steps
from mer.targets import Spec
from mer.targets.plane import plain_name

RATINGS = ("valence", "arousal")
SHARES = {
    "timbre": 0.35,
    "harmony": 0.9,
    "chords": 0.15,
    "rhythm": 0.25,
    "msd": 1.0,
    "mtt": 0.15,
    "whisper": 0.5,
}
"""How much each group of features counts in the distance between two passages."""

_HOP = round(SAMPLE_RATE * STEP_SECONDS)
_SIGNATURE = 24
_CPU_BLOCK_STEPS, _GPU_BLOCK_STEPS = 64, 4096


class DistilledFeatures(Feature):
    """(batch, samples) -> (batch, steps, dim). A step hears nothing after its end.

    Attributes:
        columns: The names of the first values: the level, the logit of music, and the descriptors. The
            student's embedding follows them.
        groups: Each value's key in `SHARES`; empty for those that say nothing of a mood.
    """

    def __init__(self) -> None:
        super().__init__()
        self.descriptors, self.student = LevelledDescriptors(), Student()
        families = self.descriptors.family_of
        self.columns = ("level", "music", *families)
        # The plain chroma says which key a piece is in, which tells nothing of its mood.
        chroma = {f"chroma_{name}": "" for name in PITCH_CLASSES}
        described = families | chroma | {name: "chords" for name in families if name.startswith("trichords")}
        self.groups = (
            "",
            "",
            *described.values(),
            *(name for name, size in TEACHERS.items() for _ in range(size)),
        )
        self.dim = len(self.groups)
        self.eval()

    @in_float32
    def forward(self, audio: Tensor) -> Tensor:
        whole_steps = to_length(audio, count_steps(audio.shape[1], SAMPLE_RATE) * _HOP)
        if torch.compiler.is_exporting():
            return self.advance(whole_steps, {})
        past: Past = {}
        steps = _CPU_BLOCK_STEPS if audio.device.type == "cpu" else _GPU_BLOCK_STEPS
        return torch.cat([self.advance(block, past) for block in whole_steps.split(steps * _HOP, 1)], 1)

    def advance(self, audio: Tensor, past: Past) -> Tensor:
        """The features of some whole steps, which follow those that have left `past`."""
        level, descriptors, bands = self.descriptors(audio, past)
        learnt = self.student(bands, past)
        return torch.cat([level, learnt[..., :1], descriptors, learnt[..., 1:]], 2)

    def weights(self, shares: dict[str, float]) -> Tensor:
        """(dim,) each value's part of its group's share. A teacher's first components count most."""
        weights = torch.zeros(self.dim)
        for group, share in shares.items():
            places = [place for place, own in enumerate(self.groups) if own == group]
            ranks = (torch.arange(len(places)) + 2.0) ** (-0.75 if group in TEACHERS else 0)
            weights[places] = share * ranks / ranks.sum()
        return weights


class Distilled(Network):
    """`scripts/train_packaged.py` fits its trunk. Its head starts by passing on the trunk's valence and arousal.

    The head also sees the features behind them, so that a run which starts from this model can learn other
    targets.

    Args:
        moods: How many mood words the trunk gives after the ratings.
    """

    jobs = ("curve",)

    def __init__(self, moods: int = 0) -> None:
        features = DistilledFeatures()
        super().__init__(SAMPLE_RATE, {"distilled": features})
        first = features.groups.index("msd")
        signature = slice(first, first + _SIGNATURE)
        self.trunk = MoodRegression(features.weights(SHARES), len(RATINGS) + moods, signature)
        self.width = len(RATINGS) + features.dim

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.head = nn.Linear(self.width, spec.outputs)
        with torch.no_grad():
            self.head.weight.zero_()
            self.head.bias.fill_(0.5)
            for output, target in enumerate(map(plain_name, spec.targets)):
                if target in RATINGS:
                    self.head.weight[output, RATINGS.index(target)] = 0.5

    def forward(self, inputs: Inputs) -> Output:
        with autocast_off(self.head.weight.device):
            curves = self.trunk(*inputs["distilled"])
            values = self.head(torch.cat([curves.whole[..., 1 : 1 + len(RATINGS)], curves.rows], 2))
        return Output(values if self.training else self.spec.bound(values))
