from types import SimpleNamespace

import pytest

from mer.allocator import returns_freed_memory, reuse_freed_memory

TRIM, MMAP = -1, -3


@pytest.mark.parametrize(
    ("most", "expected"),
    [
        (1 << 31, {MMAP: 256 << 20, TRIM: 512 << 20}),
        (32 << 20, {MMAP: 32 << 20, TRIM: 512 << 20}),
        (512 << 10, {}),
    ],
    ids=["glibc 2.35", "glibc 2.34", "32 bits"],
)
def test_the_trim_threshold_is_never_set_alone(monkeypatch, most, expected):
    taken = {}

    def mallopt(option, value):
        if option == MMAP and value > most:
            return 0
        taken[option] = value
        return 1

    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr("ctypes.CDLL", lambda name: SimpleNamespace(mallopt=mallopt))
    monkeypatch.setattr("mer.allocator._reusing", False)
    assert returns_freed_memory()
    reuse_freed_memory()
    assert taken == expected and not returns_freed_memory()
