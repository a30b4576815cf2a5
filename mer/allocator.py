"""Keeps freed memory in the process while networks run on the CPU."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_reusing = False


def returns_freed_memory() -> bool:
    """glibc returns each large tensor to the kernel, and faulting it back halves a CNN's speed."""
    return not _reusing and platform.libc_ver()[0] == "glibc"


def reuse_freed_memory() -> None:
    """Change that for the whole process, which may then hold 512 MB or more that it does not use."""
    global _reusing
    if not returns_freed_memory():
        return
    libc = ctypes.CDLL(None)
    # Up to 2.34, glibc rejects more than 32 MB. The trim setting alone would fix the threshold at 128 kB.
    if libc.mallopt(_MMAP_THRESHOLD, 256 << 20) or libc.mallopt(_MMAP_THRESHOLD, 32 << 20):
        libc.mallopt(_TRIM_THRESHOLD, 512 << 20)
    _reusing = True
