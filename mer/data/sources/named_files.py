"""What the sets that keep their labels in file names share."""

import re
from collections.abc import Mapping
from pathlib import Path

from mer.audio import find_audio
from mer.data.manifest import Clip, Manifest
from mer.messages import MerError, listing


def read_named_files(
    root: Path, pattern: str, example: str, classes: Mapping[str, str], grouped_by: str
) -> Manifest:
    """The audio files whose stems match `pattern`, which has the groups `emotion` and `grouped_by`."""
    clips: dict[str, Clip] = {}
    others = []
    for path in find_audio(root):
        clip_id = path.relative_to(root).as_posix()
        match = re.fullmatch(pattern, path.stem, re.IGNORECASE)
        if not match or match["emotion"].upper() not in classes:
            others.append(clip_id)
            continue
        if earlier := clips.get(path.stem.lower()):
            raise MerError(f"{root} holds one recording twice, as {earlier.id} and {clip_id}. Keep one copy.")
        group = clip_id if grouped_by == "clip" else match[grouped_by].lower()
        clips[path.stem.lower()] = Clip(
            clip_id, path, str(root), group, label=classes[match["emotion"].upper()]
        )
    if not clips:
        raise MerError(f"{root} holds no audio file named like {example}.")
    notes = (f"Left out, since they are not named like {example}: {listing(others)}.",) if others else ()
    return Manifest("classes", tuple(clips.values()), grouped_by=grouped_by, notes=notes)
