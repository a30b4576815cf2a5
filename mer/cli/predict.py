"""`mer predict`."""

from __future__ import annotations

import io
import itertools
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TextIO

from mer.cli.imports import import_for_good
from mer.cli.loading import load_model
from mer.cli.options import Parser
from mer.files import atomic, refuse_to_replace
from mer.messages import MerError, log
from mer.workers import limit_threads

if TYPE_CHECKING:
    from mer.inference.model import Model
    from mer.inference.prediction import Layout, Prediction

_STDIN = "-"


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(command, "Give the emotion of audio files, and of all the audio under folders.")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder, or - for standard input")
    parser.add_model()
    for flag, text in {
        "--curve": "a row for every half second",
        "--moods": "add how well each mood word fits, from 0 to 1",
        "--intervals": "add the 90%% bounds of each song's ratings",
        "--update": "rate only what is new or changed since the CSV of --output was written",
        "--write_tags": "write valence, arousal and mood words into the files' tags",
        "--live": "with -, a row every half second while the audio arrives",
    }.items():
        parser.add_argument(flag, action="store_true", help=text)
    parser.add_argument(
        "--format", choices=["table", "csv", "json"], help="by default a table, or as --output ends"
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="write here rather than to standard output"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="DIR", help="draw a picture of each file into this folder"
    )
    parser.add_scanning()
    parser.add_overwrite()
    options = parser.parse_intermixed_args(arguments)
    if threads := 1 if options.live else options.jobs:
        limit_threads(threads)
    import_for_good("mer.inference.model")
    ending = options.output.suffix[1:].lower() if options.output else ""
    options.format = options.format or (ending if ending in ("csv", "json") else "table")
    _check(options)
    if _STDIN in options.paths:
        return _predict_input(options)
    output = options.output
    to_csv_file = output and options.format == "csv" and (output.is_file() or not output.exists())
    # Curves are too many to hold for a journal that nobody has asked for.
    return (
        _scan(options) if options.update or (to_csv_file and not options.curve) else _predict_files(options)
    )


def _check(options: Namespace) -> None:
    from mer.audio import EXTENSIONS

    piped = _STDIN in options.paths
    for wrong, message in (
        (piped and len(options.paths) > 1, "Standard input (-) cannot be given with other paths."),
        (piped and (options.update or options.write_tags), "--update and --write_tags take files, not -."),
        (
            options.live and not piped,
            "--live reads standard input: ffmpeg -i SOURCE -f wav - | mer predict - --live",
        ),
        (
            options.live and (options.plot or options.intervals),
            "--plot and --intervals need a whole song, not --live.",
        ),
        (
            piped and (not sys.stdin or sys.stdin.isatty()),
            "Pipe audio in: ffmpeg -i SOURCE -f wav - | mer predict -",
        ),
        (
            options.update and not (options.output and options.format == "csv"),
            "--update needs a table: --output FILE.csv",
        ),
        (options.plot and options.plot.is_file(), f"--plot takes a folder, and {options.plot} is a file."),
    ):
        if wrong:
            raise MerError(message)
    if options.output:
        endings = {path.suffix.lower() for path in (options.output, Path(os.path.realpath(options.output)))}
        if endings & {".xlsx", ".xls", ".ods", *EXTENSIONS}:
            raise MerError(f"{options.output}: the output is text. End its name in .csv, .json or .txt.")
        if options.output.exists() and any(
            os.path.exists(f) and options.output.samefile(f) for f in options.paths
        ):
            raise MerError(f"{options.output} is one of the inputs.")
        if (
            options.output.is_file()
            and options.format == "csv"
            and not (piped or options.update or options.overwrite)
        ):
            raise MerError(f"{options.output} exists. Choose another name, or pass --update or --overwrite.")
        refuse_to_replace(options.output, options.overwrite or options.update)


def _load(options: Namespace) -> tuple[Model, Layout]:
    from mer.inference.prediction import Layout

    model = load_model(options)
    if options.live:
        model.stream([], model.spec.sample_rate)  # It refuses a model that cannot rate live audio.
    layout = Layout.of(
        model, curve=options.curve or options.live, moods=options.moods, intervals=options.intervals
    )
    if options.format != "json":
        layout.check()
    return model, layout


def _scan(options: Namespace) -> int:
    from mer.library.scan import scan

    names = ("update", "curve", "moods", "intervals", "write_tags", "exclude", "jobs")
    done = scan(
        options.paths,
        options.output,
        _load(options)[0],
        on_rated=lambda song: _draw(song, options.plot),
        **{name: getattr(options, name) for name in names},
    )
    if options.update:
        more = f", {done.tagged} tagged" * options.write_tags
        more += f", {done.kept} kept that this scan did not reach" * bool(done.kept)
        more += f", {len(done.errors)} failed" * bool(done.errors)
        log.info(
            f"{options.output}: {done.rated} rated, {done.unchanged} unchanged, {done.dropped} dropped{more}."
        )
    return 1 if done.errors else 0


def _predict_files(options: Namespace) -> int:
    from mer.audio.finding import find_files
    from mer.cli.formats import WRITERS
    from mer.library.rating import check_some, rate

    if options.write_tags:
        from mer.library.tag_formats import TakesNoTags
        from mer.library.tags import check_taggable, note_untagged, write_tags

    failures = rated = 0
    untagged: list[str] = []

    def fail(error: MerError) -> None:
        nonlocal failures
        failures += 1
        log.error(f"mer: {error}.")

    files = list(find_files(options.paths, fail, options.exclude).values())
    if failures and not files:
        return 1
    check_some(options.paths, files)
    model, layout = _load(options)
    if options.write_tags:
        check_taggable(model.spec)

    def predictions(songs: Iterator[Prediction | None]) -> Iterator[Prediction]:
        nonlocal rated
        for song in filter(None, songs):
            rated += 1
            _draw(song, options.plot)
            if options.write_tags:
                try:
                    write_tags(song)
                except TakesNoTags:
                    untagged.append(str(song.file))
                except MerError as error:
                    fail(error)
            yield song

    with _output(options) as out, closing(rate(model, files, options.jobs, fail)) as songs:
        WRITERS[options.format](out, layout, [str(file) for file in files], predictions(songs))
        if options.output and not rated:
            raise MerError(f"No file could be read, so {options.output} is not written.")
    if options.write_tags:
        note_untagged(untagged)
    return 1 if failures else 0


def _predict_input(options: Namespace) -> int:
    from mer.audio import AudioError
    from mer.audio.pipe import read_pipe
    from mer.cli.formats import WRITERS, write_json_lines

    model, layout = _load(options)
    write, pipe = WRITERS[options.format], sys.stdin.buffer
    with ExitStack() as stack:
        try:
            if options.live:
                rate = model.spec.sample_rate
                steps = model.stream(read_pipe(pipe, rate), rate)  # type: ignore[arg-type]
                # The output is not touched until there is something to write.
                songs = itertools.chain(list(itertools.islice(steps, 1)), steps)
                write = write_json_lines if options.format == "json" else write
            else:
                # As a file it is rated exactly as any other, in formats that need seeking too.
                copy = Path(stack.enter_context(TemporaryDirectory(prefix="mer-")), "stdin")
                with copy.open("wb") as file:
                    shutil.copyfileobj(pipe, file)
                try:
                    song = model.predict(copy)
                except AudioError as error:
                    raise AudioError(str(error).removeprefix(f"{copy}: ")) from error
                if song.note:
                    log.info(f"standard input: {song.note}.")
                _draw(replace(song, file=copy.name), options.plot)
                songs = itertools.chain([song])
            out = stack.enter_context(_output(options))
            write(out, layout, [_STDIN], (replace(song, file=_STDIN) for song in songs))
        except AudioError as error:
            raise MerError(f"standard input: {error}.") from error
    return 0


@contextmanager
def _output(options: Namespace) -> Iterator[TextIO]:
    if not options.output:
        if options.format == "csv" and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            # A redirected CSV is data, and must keep every name whatever the console's encoding.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        yield sys.stdout
        return
    with ExitStack() as stack:
        # Live rows are read while they are written, and Ctrl-C is their usual end.
        path = options.output if options.live else stack.enter_context(atomic(options.output))
        path.parent.mkdir(parents=True, exist_ok=True)
        yield stack.enter_context(path.open("w", encoding="utf-8", errors="backslashreplace", newline=""))


def _draw(song: Prediction, folder: Path | None) -> None:
    if folder:
        from mer.drawing import as_png

        with atomic(free_name(folder, Path(str(song.file)).stem)) as partial:
            partial.write_bytes(as_png(song.plot()))


def free_name(folder: Path, stem: str) -> Path:
    names = (
        folder / (f"{stem}.png" if number == 1 else f"{stem}-{number}.png") for number in itertools.count(1)
    )
    return next(name for name in names if not os.path.lexists(name))
