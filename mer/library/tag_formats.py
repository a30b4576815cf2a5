"""Text fields in ID3, Vorbis comments and MP4 atoms, behind one interface. Names are in capitals."""

import io
import shutil
from collections.abc import Mapping
from typing import Any, BinaryIO, Protocol

import mutagen
from mutagen import id3
from mutagen.flac import FLAC
from mutagen.mp3 import MPEGInfo
from mutagen.mp4 import MP4, MP4FreeForm
from mutagen.oggflac import OggFLAC
from mutagen.oggopus import OggOpus
from mutagen.oggspeex import OggSpeex
from mutagen.oggvorbis import OggVorbis

from mer.library.containers import identify
from mer.messages import MerError

SEPARATOR = "; "
_ITUNES = "----:com.apple.iTunes:"
_ID3_PADDING = 1024
UNSUPPORTED = "only mp3, FLAC, m4a, Ogg and Opus files take them"
_WOULD_CHANGE = "its other tags are malformed, and would not stay as they are"


class TakesNoTags(MerError):
    """A sound file of another format than these."""


class Fields(Protocol):
    def get(self, name: str) -> list[str]: ...

    def save(self, changes: Mapping[str, list[str]], copy: BinaryIO) -> None:
        """Write the whole file into the empty `copy`, with these fields. One without values is removed."""


def read_fields(file: BinaryIO) -> Fields:
    container, start = identify(file)
    file.seek(0)
    if container == "mpeg":
        return _Id3(file, start)
    if container == "mp4":
        return _Atoms(file, MP4(file))
    if container == "flac":
        return _Comments(file, FLAC(file))
    if (
        container == "ogg"
        and (song := mutagen.File(file, [OggVorbis, OggOpus, OggFLAC, OggSpeex])) is not None
    ):
        return _Comments(file, song)
    raise TakesNoTags(UNSUPPORTED)


class _Comments:
    def __init__(self, file: BinaryIO, song: Any) -> None:
        self._file, self._song = file, song
        if song.tags is None:
            song.add_tags()

    def get(self, name: str) -> list[str]:
        return list(self._song.tags.get(name, []))

    def save(self, changes: Mapping[str, list[str]], copy: BinaryIO) -> None:
        self._change(changes)
        self._file.seek(0)
        shutil.copyfileobj(self._file, copy)
        copy.seek(0)
        self._song.save(copy)

    def _change(self, changes: Mapping[str, list[str]]) -> None:
        self._file.seek(0)
        # mutagen reads bytes that are not UTF-8 as this mark, and would write the mark in their place.
        marked = any("\ufffd" in value for _, value in self._song.tags)
        if marked and "\ufffd".encode() not in self._file.read(1 << 20):
            raise MerError(_WOULD_CHANGE)
        for name, values in changes.items():
            self._song.tags[name] = values


class _Atoms(_Comments):
    def get(self, name: str) -> list[str]:
        return [
            bytes(value).decode(errors="replace") for key in self._keys(name) for value in self._song[key]
        ]

    def _change(self, changes: Mapping[str, list[str]]) -> None:
        for name, values in changes.items():
            for key in self._keys(name):
                del self._song[key]
            if values:
                self._song[_ITUNES + name] = [MP4FreeForm(value.encode()) for value in values]

    def _keys(self, name: str) -> list[str]:
        return [key for key in self._song.tags if key.upper() == (_ITUNES + name).upper()]


class _Id3:
    """The tag keeps its version, since many players read only 2.3. All that follows it is copied as it is."""

    def __init__(self, file: BinaryIO, start: int) -> None:
        self._file, self._start = file, start
        if not file.name.lower().endswith((".mp3", ".mp2", ".mpga")):
            raise TakesNoTags(UNSUPPORTED)
        MPEGInfo(file, start)
        self._tag = self._load(file)

    def get(self, name: str) -> list[str]:
        return [str(text) for key in self._keys(self._tag, name) for text in self._tag[key].text]

    def save(self, changes: Mapping[str, list[str]], copy: BinaryIO) -> None:
        if self._tag.version[:2] == (2, 2) and self._tag.unknown_frames:
            raise MerError(_WOULD_CHANGE)
        # Frames that mutagen is not told of stay byte for byte. Where the tag's own form rules that out, as in
        # version 2.2, it parses and rewrites them all.
        for known in ({"TXXX": id3.TXXX, "TMOO": id3.TMOO}, None):
            data = self._render(self._load(self._file, known), changes)
            if self._others(self._load(io.BytesIO(data)), changes) == self._others(self._tag, changes):
                copy.write(data)
                self._file.seek(self._start)
                shutil.copyfileobj(self._file, copy)
                return
        raise MerError(_WOULD_CHANGE)

    def _load(self, file: BinaryIO, known: dict[str, Any] | None = None) -> Any:
        file.seek(0)
        try:
            # Players pass over an ID3v1 tag once there is a newer one, so a first one takes over its fields.
            return id3.ID3(file, known_frames=known, translate=False, load_v1=not self._start)
        except id3.ID3NoHeaderError:
            return id3.ID3()

    def _render(self, tag: Any, changes: Mapping[str, list[str]]) -> bytes:
        version = 3 if tag.version[:2] in ((2, 2), (2, 3)) else 4
        for name, values in changes.items():
            for key in self._keys(tag, name):
                del tag[key]
            if values:
                text = values if version == 4 else [SEPARATOR.join(values)]
                encoding = id3.Encoding.LATIN1 if "".join(text).isascii() else id3.Encoding.UTF16
                tag.add(id3.TMOO(encoding, text) if name == "MOOD" else id3.TXXX(encoding, name, text))
        data = io.BytesIO()
        tag.save(data, v1=0, v2_version=version, v23_sep=None, padding=lambda _: _ID3_PADDING)
        return data.getvalue()

    @staticmethod
    def _keys(tag: Any, name: str) -> list[str]:
        names = (f"TXXX:{name}", "TMOO" if name == "MOOD" else "")
        return [key for key in tag if key.upper() in names]

    def _others(self, tag: Any, changes: Mapping[str, list[str]]) -> dict[str, str]:
        ours = {key for name in changes for key in self._keys(tag, name)}
        filled = {
            key: frame for key, frame in tag.items() if not isinstance(frame, id3.TextFrame) or str(frame)
        }
        return {key: repr(frame) for key, frame in filled.items() if key not in ours}
