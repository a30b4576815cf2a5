"""Keeping a library's table up to date, with no work done twice."""

import csv
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mer.audio.finding import FolderError, find_files
from mer.files import atomic, csv_cells, csv_line
from mer.inference.model import Model
from mer.inference.prediction import Layout, Prediction
from mer.inference.sources import File
from mer.library import tags
from mer.library.containers import audio_digest
from mer.library.earlier import Earlier, Reach, mount_point
from mer.library.journal import Entry, Journal, locked, stamp
from mer.library.rating import check_some, rate, with_bar
from mer.library.tag_formats import TakesNoTags
from mer.messages import MerError, log


@dataclass
class Summary:
    """What a scan did, in numbers of songs.

    Attributes:
        unchanged: Those whose rows needed no new rating.
        dropped: Those whose rows were removed.
        tagged: Those whose files were changed.
        kept: Those that lie outside the scanned folders or out of reach, and keep their rows.
        errors: Each file or folder that could not be read or tagged.
    """

    rated: int = 0
    unchanged: int = 0
    dropped: int = 0
    tagged: int = 0
    kept: int = 0
    errors: list[MerError] = field(default_factory=list)


def scan(
    paths: File | Iterable[File],
    table: File,
    model: Model | None = None,
    *,
    update: bool = True,
    curve: bool = False,
    moods: bool = False,
    intervals: bool = False,
    write_tags: bool = False,
    exclude: Iterable[str] = (),
    jobs: int | None = None,
    on_rated: Callable[[Prediction], None] | None = None,
) -> Summary:
    """Make or update the CSV `table` of the audio under `paths`, as `mer predict --update` does.

    A file that cannot be read or tagged is logged and listed in the summary, and the others are done.

    Args:
        model: By default the packaged one.
        update: If false, any table is replaced, and only the work of a scan that was cut short is used.
        on_rated: Takes each new prediction.
    """
    roots = list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    model, table = model or Model(), Path(table)
    layout = Layout.of(model, curve=curve, moods=moods, intervals=intervals)
    layout.check()
    if write_tags:
        tags.check_taggable(model.spec)
    if table.exists() and not table.is_file():
        raise MerError(f"{table} is not a regular file, so it cannot hold the table.")
    if jobs is not None and jobs < 1:
        raise MerError(f"jobs must be 1 or more, not {jobs}.")
    unreadable: list[FolderError] = []
    files = find_files(roots, unreadable.append, exclude)
    if os.path.realpath(table) in files:
        raise MerError(f"{table} is one of the inputs.")
    if not (update and table.exists()) and not unreadable:
        check_some(roots, list(files.values()))
    with locked(table):
        work = _Scan(table, model, layout, update, write_tags)
        try:
            for error in unreadable:
                work.fail(error)
            work.choose(files, Reach(roots, [error.folder for error in unreadable]))
            work.rate(work.recognise(), jobs, on_rated)
            work.write()
            tags.note_untagged(work.untagged)
        except (KeyboardInterrupt, OSError) as error:
            if work.summary.rated:
                error.add_note("The work so far is kept, and the same command goes on with it.")
            raise
    return work.summary


class _Scan:
    """Songs go by their real paths.

    Attributes:
        names: The path to show for each song of the new table, in its order.
        stored: The journal's columns. They include those not asked for, so that asking later costs no rating.
        entries: Of the songs that have current rows.
        kept: The songs of the earlier table that keep their rows as they are, unless they get an entry.
        moved: The earlier path of each song that has a new one.
    """

    def __init__(self, table: Path, model: Model, layout: Layout, update: bool, write_tags: bool) -> None:
        self.table, self.model, self.layout, self.write_tags = table, model, layout, write_tags
        everything = Layout(model.spec, moods=tuple(model.moods), intervals=tuple(model.intervals))
        self.stored = layout if layout.curve else everything
        self.settings = hashlib.sha256(repr([model.identity, self.stored.columns]).encode()).hexdigest()[:16]
        self.journal, self.summary = Journal(table), Summary()
        self.earlier = Earlier.read(table, self.journal.columns, layout.columns) if update else Earlier()
        self.known = self.journal.entries(settled=update and table.exists())
        self.names: dict[str, str] = {}
        self.scanned: dict[str, Path] = {}
        self.entries: dict[str, Entry] = {}
        self.kept: set[str] = set()
        self.moved: dict[str, str] = {}
        self.untagged: list[str] = []

    def fail(self, error: MerError) -> None:
        self.summary.errors.append(error)
        log.error(f"mer: {error}.")

    def choose(self, files: dict[str, Path], reach: Reach) -> None:
        """The songs that were found, and among them in their old places those that the scan could not see."""
        following: dict[str | None, list[str]] = defaultdict(list)
        last, absent = None, Counter[str]()
        for real, song in self.earlier.songs.items():
            if real in files:
                last = real
                continue
            if reach.covers(real, song.name):
                entry = self.known.get(real)
                if not (drive := reach.absent_drive(real, song.name, entry and entry.drive or None)):
                    continue
                absent[drive] += 1
            following[last].append(real)
            self.kept.add(real)
        for drive, count in absent.items():
            cause = "empty or missing, as a drive that is not mounted is"
            self.fail(MerError(f"{drive}: {cause}, so the rows of its {count} songs are kept"))
        for place in (None, *files):
            if place:
                self.names[place] = str(files[place])
            for real in following.get(place, ()):
                self.names[real] = self.earlier.songs[real].name
        self.scanned = files

    def recognise(self) -> dict[str, list[int]]:
        """Take over what is known of each song, and give the stamps of those that need a rating."""
        current = {real: entry for real, entry in self.known.items() if entry.settings == self.settings}
        by_digest = {entry.digest: entry for entry in current.values() if entry.digest}
        sizes, due = {entry.stamp[0] for entry in current.values()}, {}
        for real in with_bar(self.names, "Checking", len(self.names)):
            entry = current.get(real)
            if entry and real in self.kept:
                continue
            try:
                now = stamp(real)
                if (not entry or entry.stamp != now) and (entry or now[0] in sizes):
                    # The same audio may have new tags, a new date or a new name.
                    digest = _digest(real)
                    if entry := entry if entry and entry.digest == digest else by_digest.get(digest):
                        self.moved[real] = entry.path
                        entry = entry._replace(path=real, stamp=now, drive=_drive(real), tagged=False)
            except OSError as error:
                if real in self.scanned:
                    self.fail(MerError(f"{self.names[real]}: {_cause(error)}"))
                    self.kept |= {real} & self.earlier.songs.keys()
                continue
            if entry:
                if entry is not current.get(real):
                    self.journal.add(entry)
                self.summary.unchanged += 1
                self._take(entry)
            else:
                due[real] = now
        return due

    def rate(
        self, due: dict[str, list[int]], jobs: int | None, on_rated: Callable[[Prediction], None] | None
    ) -> None:
        files = [Path(self.names[real]) for real in due]
        with closing(rate(self.model, files, jobs, self.fail)) as songs:
            for song, (real, before) in zip(songs, due.items(), strict=True):
                digest = ""
                with suppress(OSError):
                    digest = _digest(real)
                if song is None:
                    # A file that opens and does not play loses its row. One that is out of reach does not.
                    self.kept |= set() if digest else {real} & self.earlier.songs.keys()
                    continue
                if digest and not _has_stamp(real, before):
                    digest = ""  # It was being written, so the next scan rates it again.
                rows = [csv_line(csv_cells(row[1:])) for row in self.stored.rows(song)]
                entry = Entry(real, before, digest, _drive(real), self.settings, rows, tags.fields_of(song))
                if on_rated:
                    on_rated(song)
                self.journal.add(entry)
                self.summary.rated += 1
                self._take(entry)

    def _take(self, entry: Entry) -> None:
        if self.write_tags and entry.digest and not entry.tagged and entry.path in self.scanned:
            try:
                try:
                    self.summary.tagged += tags.write_fields(self.scanned[entry.path], entry.fields)
                except TakesNoTags:
                    self.untagged.append(self.names[entry.path])
                entry = entry._replace(stamp=stamp(entry.path), tagged=True)
                self.journal.add(entry)
            except MerError as error:
                self.fail(error)
        self.entries[entry.path] = entry

    def write(self) -> None:
        self.kept -= self.entries.keys()
        if not self.entries and not self.earlier.songs and self.summary.errors:
            raise MerError(f"No file could be read, so {self.table} is not written.")
        entries = {real: self.known[real] for real in self.kept & self.known.keys()} | self.entries
        current = {real: entry for real, entry in entries.items() if entry.settings == self.settings}
        if stale := len(self.kept - current.keys()):
            log.warning(
                f"{stale} songs are out of reach, and keep rows that may be of another model or other options."
            )
        with (
            atomic(self.table) as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out,
        ):
            out.writelines(line + "\n" for line in self._lines(current))
        self.journal.settle(entries.values(), self.layout.columns)
        staying = {*self.entries, *self.kept, *self.moved.values()}
        self.summary.kept = len(self.kept)
        self.summary.dropped = len(self.earlier.songs.keys() - staying)

    def _lines(self, current: dict[str, Entry]) -> Iterator[str]:
        earlier, columns = self.earlier, self.layout.columns
        yield csv_line(csv_cells(columns) + [earlier.header[place] for place in earlier.added])
        stored = self.stored.columns[1:]
        places = None if self.stored == self.layout else [stored.index(name) for name in columns[1:]]
        for real, name in self.names.items():
            if real in current:
                rows = current[real].rows
                if places:
                    rows = [csv_line([cells[place] for place in places]) for cells in csv.reader(rows)]
            else:
                rows = list(map(csv_line, earlier.cells(real, columns[1:]))) if real in self.kept else []
            start, song = (
                csv_line(csv_cells([name])),
                earlier.songs.get(real) or earlier.songs.get(self.moved.get(real, "")),
            )
            for number, row in enumerate(rows):
                own = song.rows[number] if song and number < len(song.rows) else None
                added = (
                    csv_line(["", *(own[place] if own else "" for place in earlier.added)])
                    if earlier.added
                    else ""
                )
                yield f"{start},{row}{added}"


def _digest(path: str) -> str:
    if not os.path.isfile(path):
        raise OSError(0, "not a regular file")
    with open(path, "rb") as file:
        return audio_digest(file)


def _drive(path: str) -> str:
    return mount_point(os.path.dirname(path))


def _has_stamp(path: str, expected: list[int]) -> bool:
    with suppress(OSError):
        return stamp(path) == expected
    return False


def _cause(error: OSError) -> str:
    return "no such file" if isinstance(error, FileNotFoundError) else f"it cannot be read ({error.strerror})"
