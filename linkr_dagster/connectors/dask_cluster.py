"""Execution of batches on Dask workers. The store and all other work stay in the driver process."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from linkr_dagster.config.compute import ComputeConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.executors import BudgetedExecutor, Executor
from linkr_dagster.memory import get_default_budget
from linkr_dagster.registries import execute_functions_module, get_functions_source

# Batches contain Polars hashes, which differ between Polars versions.
_VERSION_MATCHED_PACKAGES = ("linkr-dagster", "polars")
# Enough to keep each worker thread busy while bounding memory.
_PENDING_BATCHES_PER_THREAD = 3
_MAX_ATTEMPTS = 3


def create_executor(config: ComputeConfig) -> Executor:
    memory = config.memory or get_default_budget()
    return DaskExecutor(memory, config.scheduler, config.wait_seconds) if config.scheduler else BudgetedExecutor(memory)


@dataclass(frozen=True)
class DaskExecutor(BudgetedExecutor):
    address: str
    timeout_seconds: float

    def spread[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Iterable[T]) -> Iterator[R]:
        """Map `function` over `items` on the workers, or locally for a single item.

        Dask retries a dead worker's batches.
        """
        items = list(items)
        if len(items) < 2:
            return (function(shared, item) for item in items)
        try:
            import distributed
        except ImportError:
            raise LinkrError("a `scheduler` needs Dask: pip install 'linkr-dagster[dask]'") from None
        try:
            with distributed.Client(self.address, timeout=self.timeout_seconds, set_as_default=False) as client:
                for _ in range(_MAX_ATTEMPTS - 1):
                    # Dask drops idle replicas of scattered data, and cancels the batches if the last one's worker dies.
                    with suppress(distributed.CancelledError):
                        return iter(self._run_batches(client, function, shared, items))
                return iter(self._run_batches(client, function, shared, items))
        except (OSError, ValueError, distributed.KilledWorker, distributed.CancelledError) as error:
            cause = "it cannot be reached, or has no worker" if isinstance(error, OSError) else type(error).__name__
            raise LinkrError(t"the Dask scheduler at {self.address} failed: {cause}. Nothing was published.") from None

    def _run_batches[S, T, R](self, client: Any, function: Callable[[S, T], R], shared: S, items: list[T]) -> list[R]:
        client.wait_for_workers(1, self.timeout_seconds)
        for address, worker_versions in client.run(_describe_versions).items():
            if worker_versions != _describe_versions():
                raise LinkrError(
                    t"the Dask worker {address} has {worker_versions}, and must have {_describe_versions()}."
                )
        if source := get_functions_source():
            client.register_plugin(_build_functions_plugin(source), name="linkr-functions")
        # Broadcast `shared`, so that it usually survives the loss of a worker.
        (shared_future,) = client.scatter([shared], broadcast=True, hash=False)
        results: list[R] = []
        pending_futures: deque[Any] = deque()
        for item in items:
            pending_futures.append(client.submit(function, shared_future, item, pure=False))
            if len(pending_futures) > _PENDING_BATCHES_PER_THREAD * max(sum(client.nthreads().values()), 1):
                results.append(self._wait_for_result(client, pending_futures.popleft()))
        return results + [self._wait_for_result(client, future) for future in pending_futures]

    def _wait_for_result(self, client: Any, future: Any) -> Any:
        while not future.done():
            time.sleep(0.01)
            client.wait_for_workers(1, self.timeout_seconds)
        return future.result()


def _describe_versions() -> str:
    return " and ".join(f"{name} {version(name)}" for name in _VERSION_MATCHED_PACKAGES)


def _build_functions_plugin(source: bytes) -> Any:
    """Build a plugin that executes the user's module `source` on every worker, including those that start later."""
    from distributed import WorkerPlugin

    return type(
        "Functions",
        (WorkerPlugin,),
        {"setup": lambda _, worker: execute_functions_module(Path("functions.py"), source)},
    )()
