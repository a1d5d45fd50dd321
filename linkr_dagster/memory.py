"""A run's memory budget, and the estimate of its memory use."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from linkr_dagster.errors import LinkrError, mark_cli_only

_DEFAULT_SHARE = 0.8
_CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Measured on generated people: the process baseline, and the cost per cell including its standardized form, codes and
# matches.
_BASE_BYTES, _CELL_BYTES = 250_000_000, 70
# Merging the blocking keys' pairs needs three copies of each pair, and all pairs may use this share of the budget.
_PAIR_BYTES, _PAIRS_SHARE = 24, 0.25


@cache
def get_default_budget() -> int:
    try:
        byte_limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    except AttributeError:
        import psutil

        byte_limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):
            byte_limits.append(int(Path(path).read_text()))
    return int(_DEFAULT_SHARE * min(byte_limits))


def compute_max_pair_count(budget: int) -> int:
    """Return the maximum number of candidate pairs in memory at one time."""
    return int(budget * _PAIRS_SHARE / _PAIR_BYTES)


def check_memory_budget(row_count: int, column_count: int, budget: int) -> None:
    if (required_bytes := _BASE_BYTES + row_count * column_count * _CELL_BYTES) > budget:
        raise LinkrError(
            t"{row_count:,} records of {column_count} columns need about {required_bytes / 1e9:.1f} GB, "
            t"and the memory budget is {budget / 1e9:.1f} GB. "
            t"Take fewer columns, or raise `memory` in resources/compute.yaml{mark_cli_only(t' or --memory')}."
        )


def release_free_memory() -> None:
    """Return NumPy's freed memory to the operating system. Polars has its own allocator and cannot reuse it."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
