"""EmoDB, the Berlin database: 535 sentences in seven emotions, acted by ten speakers.

Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss (2005), "A database of German emotional speech". CC0.
"""

from pathlib import Path

from mer.data.manifest import Kind, Manifest
from mer.data.sources.named_files import read_named_files
from mer.data.sources.request import Request

KINDS: tuple[Kind, ...] = ("classes",)

_NAME = r"(?P<speaker>\d\d)(?P<text>[ab]\d\d)(?P<emotion>[A-Z])[a-z]"
# The initials of the German words.
_CLASSES = {
    "W": "anger",
    "L": "boredom",
    "E": "disgust",
    "A": "fear",
    "F": "happiness",
    "N": "neutral",
    "T": "sadness",
}


def read(root: Path, request: Request) -> Manifest:
    return read_named_files(root, _NAME, "03a01Fa.wav", _CLASSES, request.choose_group("speaker", "text"))
