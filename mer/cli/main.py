"""The entry point. It imports only the command that is asked for, since torch alone takes seconds."""

import errno
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from mer.messages import MerError, align, log, needing_train, suggest

_COMMANDS = {
    "predict": ("predict", "give the emotion of audio files and folders"),
    "explain": ("explain", "say why a recording gets its ratings"),
    "playlist": ("playlist", "make a playlist by mood from predict's table"),
    "map": ("map", "draw predict's table as a page to explore and listen to"),
    "embed": ("embed", "give a vector, or named descriptors, for audio files"),
    "fit": ("train", "train a recipe and score it"),
    "crossval": ("train", "train and score a recipe over folds"),
    "validate": ("train", "score a checkpoint on the validation split"),
    "test": ("train", "score a checkpoint on the test split"),
    "inspect": ("inspect", "check and describe a data set"),
    "evaluate": ("evaluate", "score a saved or the packaged model on a data set"),
    "compare": ("compare", "rank finished runs"),
    "study": ("study", "run variations of a recipe and tabulate them"),
    "distil": ("distil", "train a small network to give a larger one's embeddings"),
    "export": ("export", "write a model as ONNX"),
    "cache": ("cache", "show or clear the cache"),
}
_BAD_INPUT, _INTERRUPTED = 1, 130


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        # What a console's encoding lacks, as Windows-1252 lacks Greek, is printed as an escape.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("--help", "-h"):
        commands = align([["", name, text] for name, (_, text) in _COMMANDS.items()])
        print(
            "usage: mer COMMAND [options]",
            "Recognise emotion in music.",
            commands,
            "`mer COMMAND --help` says more.",
            sep="\n\n",
        )
        return 0
    if command == "--version":
        from importlib.metadata import version

        print(f"mer {version('mer')}")
        return 0
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        if command not in _COMMANDS:
            raise MerError(f"There is no command {command}. {suggest(command, _COMMANDS)}")
        with needing_train("This command"):
            return importlib.import_module(f"mer.cli.{_COMMANDS[command][0]}").run(command, list(rest))
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BAD_INPUT
    except (MerError, OSError, KeyboardInterrupt) as error:
        print("mer:", *_explain(error).splitlines(), *getattr(error, "__notes__", ()), file=sys.stderr)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else getattr(error, "status", _BAD_INPUT)


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    cause = f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause} Free some space or write elsewhere; `mer cache` shows the cache, and MER_CACHE moves it."
    return cause
