"""Keeps freed memory in the process while networks run on the CPU."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and faulting it back halves a CNN's speed."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 256 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 512 << 20)
