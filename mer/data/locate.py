"""From the names in a table to files on disk, whatever their extension, case or Unicode form."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from mer.audio import EXTENSIONS
from mer.messages import MerError, listing


def fold_name(name: str) -> str:
    """A name as the file systems of Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def without_extension(name: str) -> str:
    stem, extension = posixpath.splitext(name)
    return stem if extension.lower() in EXTENSIONS else name


def locate_audio(root: Path, names: Mapping[str, str]) -> dict[str, str]:
    """Each name's path from `root`, with forward slashes. A name that fits no file stays as it is.

    Args:
        names: Each with the place that lists it, for messages.
    """
    folders = _Folders(root)
    written = {name: _relative(name, root) for name in names}
    taken = {fold_name(path) for path in written.values()}
    found = {}
    for name, path in written.items():
        folder, base = posixpath.split(path)
        folder = folders.real_name(folder)
        files = [posixpath.join(folder, file) for file in folders.listing(folder).match(base)]
        if len(files) > 1:
            raise MerError(
                f"{names[name]}: {name} may be {listing(files)}. Keep one of them, or write its whole name."
            )
        # With both a.wav and a.mp3 in the table, or 7 and 007, neither stands in for the other.
        claims = {fold_name(form) for file in files for form in (file, without_extension(file))}
        stands_in = fold_name(path) not in claims and claims & taken
        found[name] = files[0] if files and not stands_in else path
    return found


def _relative(name: str, root: Path) -> str:
    path = posixpath.normpath(name.replace("\\", "/"))
    if os.path.isabs(path) and Path(path).is_relative_to(top := os.path.abspath(root)):
        return Path(path).relative_to(top).as_posix()
    return path


class _Listing:
    """One folder's entries, under each way in which a table may name them."""

    def __init__(self, folder: Path) -> None:
        try:
            self.names = set(os.listdir(folder))
        except (OSError, ValueError):
            self.names = set()
        self.folded: dict[str, list[str]] = defaultdict(list)
        self.stems: dict[str, list[str]] = defaultdict(list)
        self.numbers: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self.names):
            self.folded[fold_name(name)].append(name)
            if (stem := without_extension(name)) != name:
                self.stems[fold_name(stem)].append(name)
                if stem.isdecimal():
                    self.numbers[stem.lstrip("0")].append(name)

    def same(self, name: str) -> list[str]:
        return [name] if name in self.names else self.folded.get(fold_name(name), [])

    def match(self, name: str) -> list[str]:
        stem = without_extension(name)
        same_stem = self.stems.get(fold_name(stem), [])
        if stem != name:
            return self.same(name) or same_stem
        # Spreadsheets drop the zeros of 007.
        same_number = self.numbers.get(name.lstrip("0"), []) if name.isdecimal() else []
        return same_stem or self.same(name) or same_number


class _Folders:
    """Lists each folder once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.listings: dict[str, _Listing] = {}

    def listing(self, folder: str) -> _Listing:
        if folder not in self.listings:
            self.listings[folder] = _Listing(self.root / folder)
        return self.listings[folder]

    def real_name(self, folder: str) -> str:
        parent, name = posixpath.split(folder)
        if not name:
            return folder
        parent = self.real_name(parent)
        matches = self.listing(parent).same(name)
        return posixpath.join(parent, matches[0] if len(matches) == 1 else name)
