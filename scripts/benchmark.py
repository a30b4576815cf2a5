"""Time `mer` beside its baselines. docs/speed.md describes each row and the data that it needs."""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import prediction, scaling, training
from benchmarks.measure import Bench

from mer.messages import align

CPU_ROWS = prediction.CPU_ROWS | training.CPU_ROWS | scaling.CPU_ROWS
GPU_ROWS = training.GPU_ROWS | prediction.GPU_ROWS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"any of {', '.join(CPU_ROWS | GPU_ROWS)}; by default all"
    )
    parser.add_argument("--data", type=Path, required=True, help="holds deam_excerpts, mirex_like and emodb")
    parser.add_argument(
        "--vibenet", type=Path, help="the vibenet command, from an environment with Python 3.12"
    )
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of; by default 3")
    parser.add_argument("--gpu_clips", type=int, default=1802, help="clips in the rows on a GPU")
    parser.add_argument("--gpu_songs", type=int, default=1000, help="whole songs in the rows on a GPU")
    parser.add_argument("--work", type=Path, help="keep the songs and the runs here, and use them again")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(CPU_ROWS | GPU_ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")

    if min(options.repeats, options.gpu_clips, options.gpu_songs) < 1:
        parser.error("--repeats, --gpu_clips and --gpu_songs take a number from 1 up")
    if options.work:
        options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        bench = Bench(
            options.data.resolve(),
            (options.work or Path(scratch)).resolve(),
            Path(scratch).resolve(),
            options.vibenet,
            options.repeats,
            options.gpu_clips,
            options.gpu_songs,
        )
        table = [["row", "work", "mer", "peak memory", "baseline", "peak memory", "ratio"]]
        for name in options.rows or CPU_ROWS | GPU_ROWS:
            if name in GPU_ROWS and len(bench.gpus) < (2 if name == "gpu_scaling" else 1):
                cause = "one GPU only" if bench.gpus else "no GPU"
                table.append([name, "", f"not measured: {cause}", "", "", "", ""])
                continue
            for row in (CPU_ROWS | GPU_ROWS)[name](bench):
                table.append([name, *row.cells()])
                print(*filter(None, table[-1]), sep=" | ", file=sys.stderr)
        print(
            f"\n{bench.cores} cores ({platform.machine()}), {', '.join(bench.gpus) or 'no GPU'}\n{align(table)}"
        )


if __name__ == "__main__":
    try:
        main()
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing. docs/speed.md says what each row needs.")
