"""Valence, arousal and mood words in the files' own tags. Nothing else in `mer` changes a user's file."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from mutagen import MutagenError

from mer.files import atomic
from mer.inference.prediction import Prediction
from mer.library.containers import audio_digest
from mer.library.journal import stamp
from mer.library.tag_formats import SEPARATOR, UNSUPPORTED, Fields, TakesNoTags, read_fields
from mer.messages import MerError, listing, log
from mer.targets import Spec
from mer.targets.plane import plain_name

_NAMES = ("MOOD", "VALENCE", "AROUSAL")
_RECORD = "MER_WROTE"
"""What `mer` put into those fields. Any other value in one is the user's, and stays."""
_FITS, _MOST_WORDS = 0.5, 3
_FAINT = 0.3
"""Below this even the best word says little, and may contradict the ratings beside it."""
# A player must not take a half-written copy for a song.
_PARTIAL = ".mer-tags"


def write_tags(song: Prediction) -> bool:
    """Write a prediction into its file's tags, and say whether that changed the file.

    Raises:
        MerError: If the file cannot be tagged. It is then as it was.
    """
    check_taggable(song.spec)
    if song.file is None:
        raise MerError("This prediction is of an array, which has no tags.")
    return write_fields(Path(song.file), fields_of(song))


def check_taggable(spec: Spec) -> None:
    if not {"valence", "arousal"} & set(map(plain_name, spec.targets)):
        raise MerError("This model gives no valence or arousal, so it has no tags to write.")


def fields_of(song: Prediction) -> dict[str, list[str]]:
    """The ratings, and the few words that fit best or else the quadrant. Empty for a song with no rating."""
    fits = {word: value for word, value in song.moods.items() if value is not None}
    best = sorted(fits, key=fits.__getitem__, reverse=True)[:_MOST_WORDS]
    fair = [word for word in best[:1] if fits[word] >= _FAINT or not song.quadrant]
    words = [word for word in best if fits[word] >= _FITS] or fair or [song.quadrant or ""]
    ratings = {plain_name(name).upper(): value for name, value in song.values.items() if value is not None}
    fields = {name: [f"{value:z.3f}"] for name, value in ratings.items() if name in _NAMES[1:]}
    return fields | ({"MOOD": words} if any(words) else {})


def write_fields(path: Path, wanted: Mapping[str, list[str]]) -> bool:
    """`write_tags` for the fields of `fields_of`. A copy is tagged and checked, and then takes the file's place."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            fields = read_fields(file)
            if not (changes := _changes(fields, wanted)):
                return False
            if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
                raise MerError("it is read-only")
            _sweep(Path(os.path.realpath(path)).parent)
            with atomic(path, _PARTIAL) as partial, partial.open("x+b") as copy:
                _copy_attributes(path, partial, status)
                fields.save(changes, copy)
                if audio_digest(copy) != audio_digest(file):
                    raise MerError("its audio would not stay as it is")
                copy.flush()
                os.fsync(copy.fileno())
                if stamp(path) != [status.st_size, status.st_mtime_ns]:
                    raise MerError("another program changed it meanwhile")
                # Windows replaces no file that is open.
                file.close()
    except Exception as error:  # On a malformed tag, mutagen also passes on whatever its parsers raise.
        kind = TakesNoTags if isinstance(error, TakesNoTags) else MerError
        raise kind(f"{path}: no tags are written, as {_cause(error)}") from error
    return True


def note_untagged(files: Sequence[str]) -> None:
    """One line for all files whose format takes no tags. That is no fault, since nothing could mend it."""
    if files:
        log.info(f"{listing(files)}: no tags are written, as {UNSUPPORTED}.")


def _changes(fields: Fields, wanted: Mapping[str, list[str]]) -> dict[str, list[str]]:
    def text(name: str) -> str:
        return SEPARATOR.join(filter(str.strip, fields.get(name)))

    earlier = {}
    with suppress(ValueError, TypeError):
        earlier = dict(json.loads(text(_RECORD)))
    ours = {name: wanted.get(name, []) for name in _NAMES if text(name) in ("", earlier.get(name))}
    record = {name: SEPARATOR.join(values) for name, values in ours.items() if values}
    ours[_RECORD] = [json.dumps(record)] if record else []
    return {name: values for name, values in ours.items() if SEPARATOR.join(values) != text(name)}


def _copy_attributes(path: Path, partial: Path, status: os.stat_result) -> None:
    """Owner, mode and extended attributes, as far as the file system has them and this user may set them."""
    for owner in (-1, status.st_uid):
        with suppress(OSError, AttributeError):
            os.chown(partial, owner, status.st_gid)
    with suppress(OSError):
        shutil.copystat(path, partial)


@cache
def _sweep(folder: Path) -> None:
    """Remove the copy that a killed run left."""
    for partial in folder.glob(f".partial-*{_PARTIAL}"):
        with suppress(OSError):
            partial.unlink()


def _cause(error: BaseException) -> str:
    if isinstance(error, MutagenError) and error.args and isinstance(error.args[0], OSError):
        error = error.args[0]
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be written ({error.strerror})"
    return str(error) if isinstance(error, MerError) else f"its tags cannot be read ({error})"
