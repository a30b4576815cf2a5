"""The commands on a small set of clips, and on ten times as many."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import short_clips
from benchmarks.measure import MER, Bench, Row, run

_CLIPS = (400, 4000)


def _commands(clips: Path, out: Path) -> dict[str, list[object]]:
    """In the order in which they run: each finds the cache and the table that those before it left."""
    audio, table, ratings = out / "audio", out / "moods.csv", f"--data.root={clips / 'ratings.csv'}"
    corpora = json.dumps([{"name": name, "root": str(clips / f"{name}.csv")} for name in ("first", "second")])
    scan = [*MER, "predict", audio, f"--output={table}", "--update", "--moods", "--intervals"]

    def fit(name: str, recipe: str, data: str) -> list[object]:
        return [*MER, "fit", f"--config={recipe}", data, f"--run_dir={out / name}"]

    def python(method: str) -> list[object]:
        return [sys.executable, "-c", f"import mer, sys; mer.load().{method}(sys.argv[1])", audio]

    return {
        "inspect, cold cache": [*MER, "inspect", ratings],
        "fit adapt": fit("ratings", "adapt", ratings),
        "fit adapt_tags": fit("tags", "adapt_tags", f"--data.root={clips / 'tags.csv'}"),
        "fit adapt, two corpora": fit("corpora", "adapt", f"--data.corpora={corpora}"),
        "evaluate": [*MER, "evaluate", ratings, "--data.scale=[1,9]", f"--run_dir={out / 'scores'}"],
        "embed": [*MER, "embed", audio, f"--output={out / 'vectors.npz'}"],
        "model.embed": python("embed"),
        "predict --update": scan,
        "model.predict": python("predict"),
        "predict --update --write_tags": [*scan, "--write_tags"],
        "predict --update, nothing changed": scan,
        "playlist": [*MER, "playlist", table, "--from=sad", "--to=happy", f"--output={out / 'lift.m3u8'}"],
        "map": [*MER, "map", table, f"--output={out / 'map.html'}"],
    }


def scaling(bench: Bench) -> Iterator[Row]:
    for count in _CLIPS:
        clips, out = short_clips(bench, count), bench.fresh()
        # Writing tags changes the files.
        shutil.copytree(clips / "audio", out / "audio")
        for name, command in _commands(clips, out).items():
            yield Row(f"{name}, {count} clips of 2 s", run(command, MER_CACHE=out / "cache"))
        shutil.rmtree(out)


CPU_ROWS = {"scaling": scaling}
