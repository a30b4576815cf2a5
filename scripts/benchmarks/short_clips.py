"""Many short clips for the benchmark: the DEAM excerpts cut into FLAC files of 2 s, with tables of labels.

python -m benchmarks.short_clips EXCERPTS FOLDER COUNT
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.songs import RATE, encode
from mer.audio import decode

_SECONDS, _CLIPS_AN_EXCERPT = 2, 4


def cut(excerpt: Path, paths: list[Path]) -> None:
    clips = np.resize(decode(excerpt, RATE), (len(paths), _SECONDS * RATE))
    for path, clip in zip(paths, clips, strict=True):
        encode(path, clip)


def write(excerpts: Path, folder: Path, count: int) -> None:
    rated = pd.read_csv(excerpts / "clips.csv")
    rated = rated.loc[np.arange(count) // _CLIPS_AN_EXCERPT].reset_index(drop=True)
    table = rated[["valence", "arousal", "artist"]].assign(file=[f"audio/{n:05}.flac" for n in range(count)])
    (folder / "audio").mkdir(parents=True)
    Parallel(-1)(
        delayed(cut)(excerpts / excerpt, [folder / file for file in files])
        for excerpt, files in table["file"].groupby(rated["file"])
    )
    for name, rows in {"ratings": table, "first": table[: count // 2], "second": table[count // 2 :]}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    # Eight tags: each rating's quartile.
    valence, arousal = (
        name + pd.qcut(table[name], 4, labels=False).astype(str) for name in ("valence", "arousal")
    )
    table[["file", "artist"]].assign(tags=valence + ";" + arousal).to_csv(folder / "tags.csv", index=False)


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
