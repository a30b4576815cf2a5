"""`mer explain`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer.allocator import reuse_freed_memory
from mer.cli.loading import load_model
from mer.cli.options import Parser
from mer.cli.predict import free_name
from mer.files import atomic, rounded
from mer.messages import MerError, log

if TYPE_CHECKING:
    from mer.inference.explaining.explanation import Explanation


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(
        command, "Say what pushed a recording's ratings up or down, and which passages weighed most."
    )
    parser.usage = "%(prog)s PATH [options]"
    parser.add_argument("paths", nargs="+", metavar="PATH", help="one audio file")
    parser.add_model()
    parser.add_argument("--plot", type=Path, metavar="DIR", help="draw a picture into this folder")
    parser.add_argument("--format", choices=["text", "json"], default="text", help="by default text")
    options = parser.parse_intermixed_args(arguments)
    if len(options.paths) > 1 or options.paths == ["-"]:
        raise MerError("explain takes one audio file: neither several, nor standard input.")
    if options.plot and options.plot.is_file():
        raise MerError(f"--plot takes a folder, and {options.plot} is a file.")

    from mer.cli.formats import printable

    reuse_freed_memory()
    explanation = load_model(options, in_torch=True).explain(options.paths[0])
    if options.format == "json":
        print(json.dumps([_record(explanation)]))
    else:
        print(*map(printable, str(explanation).split("\n")), sep="\n")
    if options.plot:
        from mer.drawing import as_png

        with atomic(path := free_name(options.plot, Path(options.paths[0]).stem)) as partial:
            partial.write_bytes(as_png(explanation.plot()))
        log.info(f"The picture is {printable(str(path))}.")
    return 0


def _record(explanation: Explanation) -> dict[str, Any]:
    """What `mer predict` writes of a song, and the reasons."""
    song = explanation.prediction
    reasons = {
        name: {
            "value": rounded(own.value),
            "reference": rounded(own.reference),
            "contributions": {concept: rounded(value) for concept, value in own.contributions.items()},
            "learnt_share": rounded(own.learnt_share),
            "passages": [
                {key: rounded(v) for key, v in passage._asdict().items()} for passage in own.passages
            ],
        }
        for name, own in explanation.reasons.items()
    }
    return (
        {"file": song.file, "seconds": round(song.seconds, 3)}
        | song.spec.record({name: rounded(value) for name, value in song.values.items()})
        | {"reasons": reasons, "words": explanation.words, "from_average": explanation.from_average}
        | {"note": song.note}
    )
