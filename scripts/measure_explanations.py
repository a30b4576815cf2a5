"""Cut each passage from real audio, and compare the ratings' change with what `mer explain` says of it.

python scripts/measure_explanations.py data/deam
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import mer
from mer import audio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="of audio files")
    parser.add_argument("--clips", type=int, default=40, help="how many of them, by name")
    arguments = parser.parse_args()
    model, rows = mer.load(), []
    rate = model.spec.sample_rate
    for file in sorted(audio.find_audio(arguments.folder))[: arguments.clips]:
        samples = audio.decode(file, rate)
        reasons = model.explain(samples, rate).reasons
        cuts = (
            slice(round(start * rate), round(end * rate)) for start, end, _ in reasons["valence"].passages
        )
        rests = [model.predict(np.delete(samples, cut), rate).values for cut in cuts]
        for target, own in reasons.items():
            moved = own.value - np.array([rest[target] for rest in rests], float)
            said = np.array([passage.effect for passage in own.passages])
            named, others = (abs(moved[part]).mean() for part in np.split(np.argsort(-abs(said)), [3]))
            rows.append(
                (target, named, others, named > others, np.corrcoef(moved, said)[0, 1], own.learnt_share)
            )
    table = pd.DataFrame(rows, columns=["target", "named", "others", "named more", "r", "learnt share"])
    print(table.groupby("target").mean().round(4))
    print(table.groupby("target")["learnt share"].quantile([0.25, 0.5, 0.75]).round(2))


if __name__ == "__main__":
    main()
