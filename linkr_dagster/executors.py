"""Executors, which apply a function to batches on the workers that the caller provides."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

from linkr_dagster.memory import get_default_budget


class Executor(Protocol):
    """A callable with the signature of the built-in `map`. Results are in input order."""

    def __call__[T, R](self, function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]: ...


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]:
    """Map on all cores. Each call has its own pool, so a mapped function may itself map without deadlock."""
    items = list(items)
    if len(items) < 2:
        return map(function, items)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return iter(list(pool.map(function, items)))


@runtime_checkable
class DistributedExecutor(Protocol):
    """An `Executor` that can also run work on other machines, given the argument that all batches share."""

    def spread[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Iterable[T]) -> Iterator[R]: ...


def map_with_shared[S, T, R](
    executor: Executor, function: Callable[[S, T], R], shared: S, items: Iterable[T]
) -> Iterator[R]:
    """Apply `function(shared, item)` to each item, remotely if `executor` supports it.

    `function` must be importable.
    """
    return (
        executor.spread(function, shared, items)
        if isinstance(executor, DistributedExecutor)
        else executor(partial(function, shared), items)
    )


@dataclass(frozen=True)
class BudgetedExecutor:
    """A thread-pool executor with a memory budget in bytes."""

    memory_budget: int

    def __call__[T, R](self, function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]:
        return map_in_threads(function, items)


def get_memory_budget(executor: Executor) -> int:
    return executor.memory_budget if isinstance(executor, BudgetedExecutor) else get_default_budget()


def map_sequentially[T, R](function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]:
    """Map in the calling thread, for work that is too small to offset the cost of starting threads."""
    return map(function, items)


def select_executor(record_count: int) -> Executor:
    return map_in_threads if record_count > 5000 else map_sequentially


def run_concurrently(record_count: int, *tasks: Callable[[], Any]) -> list[Any]:
    """Return the results of `tasks`, which run concurrently if `record_count` is large enough to benefit."""
    return list(select_executor(record_count)(lambda task: task(), tasks))


def split_range(length: int, chunk_size: int) -> list[slice]:
    """Split `range(length)` into slices of `chunk_size`.

    Length 0 gives one empty slice, so results always concatenate.
    """
    return [slice(start, min(start + chunk_size, length)) for start in range(0, max(length, 1), chunk_size)]
