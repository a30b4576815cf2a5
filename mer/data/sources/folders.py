"""The user's own folders, one a class: `happy/a.wav`, or with a split, `train/happy/a.wav`."""

import os
import unicodedata
from pathlib import Path

from mer.audio import find_audio
from mer.data.locate import fold_name
from mer.data.manifest import PART_NAMES, Clip, Kind, Manifest, Part
from mer.data.sources.request import Request
from mer.messages import MerError, listing

KINDS: tuple[Kind, ...] = ("classes",)


def read(root: Path, request: Request) -> Manifest:
    grouped_by = request.choose_group("clip", "folder")
    tops = _subfolders(root)
    sides: dict[Path, Part | None] = {
        top: PART_NAMES[n] for top in tops if (n := top.name.lower()) in PART_NAMES
    }
    if "train" not in sides.values():
        sides = {root: None}

    clips: list[Clip] = []
    spellings: dict[str, str] = {}
    seen: dict[str, str] = {}
    for side, part in sides.items():
        for folder in _subfolders(side):
            label = spellings.setdefault(fold_name(folder.name), unicodedata.normalize("NFC", folder.name))
            for path in find_audio(folder):
                clip_id = path.relative_to(root).as_posix()
                for key in (os.path.realpath(path), os.path.splitext(clip_id)[0]):
                    if seen.setdefault(key, clip_id) != clip_id:
                        raise MerError(
                            f"{root}: {seen[key]} and {clip_id} seem to be one recording. Keep one."
                        )
                below = path.relative_to(folder).parts
                group = fold_name(below[0]) if grouped_by == "folder" and len(below) > 1 else clip_id
                clips.append(Clip(clip_id, path, str(root), group, label=label, part=part))
    if not clips:
        raise MerError(
            f"{root} holds no folders of audio. Put each class's clips in a folder named after it."
        )
    loose = [str(path.relative_to(root)) for path in find_audio(root) if os.path.realpath(path) not in seen]
    notes = (f"Left out, since they are in no class's folder: {listing(loose)}.",) if loose else ()
    return Manifest("classes", tuple(clips), grouped_by=grouped_by, notes=notes)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__MACOSX")))
