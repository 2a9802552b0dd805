"""This process's cores and memory allocator. It imports no torch, which reads the allocator's switch only once."""

import ctypes
import math
import os
import platform
import shutil
import sys
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def usable_memory() -> int:
    """The machine's bytes, or a container's if those are fewer."""
    total, limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), Path("/sys/fs/cgroup/memory.max")
    return min(total, int(text)) if limit.exists() and (text := limit.read_text().strip()).isdigit() else total


def shared_memory() -> float:
    """Free bytes of /dev/shm, of which Docker gives 64 MB. Other systems set no such limit."""
    return shutil.disk_usage("/dev/shm").free if Path("/dev/shm").is_dir() else math.inf


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def tune_allocator() -> None:
    """For a process of our own that will run a network. Each setting saves about a tenth of a CPU's step."""
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks for huge pages for large tensors
    if platform.libc_ver()[0] == "glibc":  # it would return large freed blocks, only to fault them in again
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
