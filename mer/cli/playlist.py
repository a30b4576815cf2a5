"""`mer playlist`."""

import math
from pathlib import Path

from mer.cli.loading import load_model
from mer.cli.options import Parser
from mer.files import refuse_to_replace
from mer.messages import log


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(command, "Make a playlist by a mood, by likeness to a song, or from one mood to another.")
    parser.add_argument("table", type=Path, metavar="TABLE", help="a CSV file that `mer predict` wrote")
    parser.add_argument(
        "--mood", metavar="WORD", help="happy, tense, sad, calm, or a word of `mer predict --moods`"
    )
    parser.add_argument("--like", type=Path, metavar="FILE", help="the songs nearest in mood to this one")
    parser.add_argument("--from", dest="start", metavar="WORD", help="the mood in which a journey starts")
    parser.add_argument("--to", dest="end", metavar="WORD", help="the mood in which it ends")
    parser.add_argument(
        "--minutes", type=float, metavar="N", help="by default all songs of a mood, and otherwise 20 songs"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.m3u8")
    parser.add_overwrite()
    parser.add_model()
    options = parser.parse_intermixed_args(arguments)
    refuse_to_replace(options.output, options.overwrite)

    from mer.library.playlist import make_playlist

    model = load_model(options) if options.like and options.model else None
    choices = {name: getattr(options, name) for name in ("mood", "like", "start", "end", "minutes")}
    playlist = make_playlist(options.table, **choices, model=model)
    playlist.save(options.output)
    count, minutes = len(playlist.files), sum(playlist.seconds) / 60
    length = "" if math.isnan(minutes) else f" of {minutes:,.1f} minutes"
    log.info(f"Wrote {options.output}, with {count:,} song{'s' * (count != 1)}{length}.")
    return 0
