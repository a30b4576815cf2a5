"""RAVDESS: two sentences spoken in eight emotions and sung in six, by 24 actors.

Livingstone and Russo (2018), "The Ryerson Audio-Visual Database of Emotional Speech and Song".
CC BY-NC-SA 4.0.
"""

from pathlib import Path

from mer.data.manifest import Kind, Manifest
from mer.data.sources.named_files import read_named_files
from mer.data.sources.request import Request

KINDS: tuple[Kind, ...] = ("classes",)

# Modality 03 is audio alone; the videos repeat the same takes.
_NAME = r"03-0[12]-(?P<emotion>\d\d)-0[12]-(?P<text>0[12])-0[12]-(?P<speaker>\d\d)"
_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
_CLASSES = {f"{code:02}": emotion for code, emotion in enumerate(_EMOTIONS, 1)}


def read(root: Path, request: Request) -> Manifest:
    grouped_by = request.choose_group("speaker", "text")
    return read_named_files(root, _NAME, "03-02-05-01-02-01-01.wav", _CLASSES, grouped_by)
