"""`mer embed`."""

from pathlib import Path

from mer.cli.loading import load_model
from mer.cli.options import Parser
from mer.files import atomic, refuse_to_replace
from mer.messages import MerError, listing, log
from mer.workers import limit_threads


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(
        command, "Give a vector for each audio file, for similarity search and your own statistics."
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.npz|FILE.csv")
    parser.add_argument("--descriptors", action="store_true", help="give the named descriptors instead")
    parser.add_argument("--curve", action="store_true", help="a row for every half second")
    parser.add_scanning()
    parser.add_model()
    parser.add_overwrite()
    options = parser.parse_intermixed_args(arguments)
    if options.jobs:
        limit_threads(options.jobs)

    import numpy as np

    from mer.audio import AudioError
    from mer.audio.finding import find_files
    from mer.cli.vectors import WRITERS, Embedded
    from mer.library.rating import with_bar

    write = WRITERS.get(options.output.suffix.lower())
    if not write:
        raise MerError(f"{options.output}: end the output's name in .npz or .csv.")
    refuse_to_replace(options.output, options.overwrite)
    errors: list[AudioError] = []

    def report(error: AudioError) -> None:
        errors.append(error)
        log.error(f"mer: {error}.")

    if not (files := list(find_files(options.paths, report, options.exclude).values())):
        raise MerError(f"{listing([str(path) for path in options.paths])}: no audio files in there.")
    model = load_model(options, in_torch=not options.descriptors)

    def embedded() -> Embedded:
        notes: list[str] = []
        results = model.embed_each(
            files, options.jobs, curve=options.curve, descriptors=options.descriptors, on_note=notes.append
        )
        done = 0
        for file, result in zip(files, with_bar(results, "Embedding", len(files)), strict=True):
            if isinstance(result, AudioError):
                report(result)
                continue
            # Said here, where the bar has made way.
            if notes:
                log.info(notes.pop())
            if np.isnan(result).all():
                log.info(f"{file}: silent, so its values are empty.")
            done += 1
            yield str(file), np.atleast_2d(result)
        if not done:
            raise MerError(f"No file could be read, so {options.output} is not written.")

    with atomic(options.output) as partial:
        write(partial, embedded(), options.curve, model.descriptors if options.descriptors else ())
    return 1 if errors else 0
