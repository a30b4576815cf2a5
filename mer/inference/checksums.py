"""The checksums of a model's graphs and of the weights that they were made from.

A damaged number would run without an error, and give wrong ratings.
"""

from collections.abc import Iterable
from pathlib import Path

from mer.files import checksum, write_text

CHECKSUMS = "SHA256SUMS"


def write_checksums(folder: Path, paths: Iterable[Path]) -> None:
    """In the format of `sha256sum`."""
    lines = (f"{checksum(path).hex()}  {path.relative_to(folder).as_posix()}\n" for path in sorted(paths))
    write_text(folder / CHECKSUMS, "".join(lines))


def is_damaged(folder: Path, path: Path) -> bool:
    """Whether the folder lists another checksum for this file of it."""
    if not (folder / CHECKSUMS).is_file():
        return False
    lines = (folder / CHECKSUMS).read_text("ascii", "replace").splitlines()
    listed = {name: value for value, _, name in (line.partition("  ") for line in lines)}
    expected = listed.get(path.relative_to(folder).as_posix())
    return expected is not None and checksum(path).hex() != expected
