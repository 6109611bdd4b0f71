"""Sizes that are refused at once, where trying them would fill the memory first."""

from pathlib import Path
from typing import Any

import psutil

from d2lib.runtime.errors import InputError, whole_number

MAX_WIDTH = 32_768
MAX_LAYERS = 256
MAX_CONTEXT = 32_768
CGROUP = Path("/sys/fs/cgroup")


def layer_width(name: str, value: Any) -> int:
    return whole_number(name, value, most=MAX_WIDTH)


def layer_count(name: str, value: Any) -> int:
    return whole_number(name, value, most=MAX_LAYERS)


def memory_size() -> int:
    """The bytes that this machine has, or that its container may use."""
    quota = _cgroup("memory.max") or _cgroup("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *quota])


def cpu_quota() -> int | None:
    """The whole cores that this container may keep busy, if it has a limit."""
    version_1 = _cgroup("cpu/cpu.cfs_quota_us") + _cgroup("cpu/cpu.cfs_period_us")
    numbers = _cgroup("cpu.max") or version_1
    return numbers[0] // numbers[1] if len(numbers) == 2 else None


def _cgroup(name: str) -> list[int]:
    """The numbers in a file of Linux's control groups. No limit is "max" or -1, and is left out."""
    try:
        return [int(word) for word in (CGROUP / name).read_text().split() if word.isdigit()]
    except OSError:
        return []


def require_memory(floats: float, what: str, advice: str = "Use a smaller network.") -> None:
    if 4 * floats > memory_size():
        raise InputError(
            f"{what} would take about {4 * floats / 1e9:,.0f} GB of memory, and this machine has "
            f"{memory_size() / 1e9:,.0f}. {advice}"
        )
