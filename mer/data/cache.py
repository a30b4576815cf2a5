"""Arrays on disk, each under a hash of all that shaped it. An entry is whole or it is absent."""

import hashlib
import json
import os
import shutil
import zlib
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from mer.files import atomic

SECTIONS = ("mer-audio", "mer-features", "mer-generated")
"""The cache's own folders. Nothing else in its place is touched, since users may choose any folder."""


def root() -> Path:
    return Path(os.environ.get("MER_CACHE") or user_cache_path("mer")).expanduser()


def entry(section: str, *key: object) -> Path:
    name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
    return root() / section / name[:2] / f"{name}.npy"


def write(path: Path, array: np.ndarray) -> None:
    """A .npy file with a checksum after its end."""
    array = np.ascontiguousarray(array)
    with atomic(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
        file.write(_checksum(array))


def read(path: Path) -> np.ndarray | None:
    """The entry, memory-mapped; None if it is absent or damaged."""
    try:
        array = np.load(path, mmap_mode="r")
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            return array if file.read() == _checksum(array) else None
    except Exception:  # NumPy reports a damaged header by many kinds of exception.
        return None


def write_bytes(path: Path, content: bytes) -> None:
    """For small entries, whose header as an array would take longer to read than all else."""
    with atomic(path.with_suffix(".bin")) as partial:
        partial.write_bytes(content + _checksum(np.frombuffer(content, np.uint8)))


def read_bytes(path: Path) -> bytes | None:
    """None if the entry is absent or damaged."""
    try:
        stored = path.with_suffix(".bin").read_bytes()
    except OSError:
        return None
    return stored[:-4] if stored[-4:] == _checksum(np.frombuffer(stored[:-4], np.uint8)) else None


def usage() -> dict[str, tuple[int, int]]:
    """The files and bytes of each section."""
    sizes = {name: [p.stat().st_size for p in (root() / name).rglob("*") if p.is_file()] for name in SECTIONS}
    return {name: (len(files), sum(files)) for name, files in sizes.items()}


def clear() -> None:
    for name in SECTIONS:
        if (root() / name).exists():
            shutil.rmtree(root() / name)


def _checksum(array: np.ndarray) -> bytes:
    return zlib.crc32(array.data, zlib.crc32(f"{array.shape}{array.dtype}".encode())).to_bytes(4, "little")
