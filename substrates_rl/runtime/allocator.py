"""Controls when glibc returns freed memory to the operating system."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From malloc.h.


def keep_freed_memory() -> None:
    """Makes glibc keep freed memory for reuse.

    By default each minibatch's memory is returned to the system, and then page-faulted in again.
    """
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, 32 << 20)
        set_option(_TRIM_THRESHOLD, 256 << 20)


def release_freed_memory() -> None:
    """Returns freed memory to the system, so that the process's size counts only memory in use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
