"""Erasures that the web app runs in a thread. A subprocess would expose the record keys in its arguments."""

import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from linkr_dagster.administration.erasure import ErasureReport
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.errors import LinkrError
from linkr_dagster.planning.erasure import forget
from linkr_dagster.store.store import Store

_MAX_RETAINED_JOBS = 50


@dataclass
class ErasureJob:
    """The state of an erasure. It does not retain the keys of the erased records."""

    user_name: str
    record_count: int
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    report: ErasureReport | None = None
    error_message: str = ""
    # Whether `error_message` is that of an unexpected exception, which may contain any data.
    has_crashed: bool = False
    # The result of `count_erasures` when the job finished. Its report may name records that were erased later.
    erasure_count: int | None = None
    finished: threading.Event = field(default_factory=threading.Event)


def count_erasures(store: Store) -> int:
    sources = KINDS["source"].list_names(store.workspace.root)
    return sum(len(digests) for name in sources for digests in store.batches.get_erased_digests(name).values())


class ErasureRunner:
    def __init__(self) -> None:
        self._jobs: dict[str, ErasureJob] = {}
        self._lock = threading.Lock()

    def start_job(self, store: Store, references: Sequence[str], user_name: str) -> ErasureJob:
        job = ErasureJob(user_name, len(references))
        with self._lock:
            self._jobs = dict([*self._jobs.items(), (job.id, job)][-_MAX_RETAINED_JOBS:])
        # Not a daemon thread, so that a server that is told to stop completes the erasure first.
        threading.Thread(target=_run_erasure, args=[job, store, references], daemon=False).start()
        return job

    def get_job(self, job_id: str) -> ErasureJob | None:
        return self._jobs.get(job_id)


def _run_erasure(job: ErasureJob, store: Store, references: Sequence[str]) -> None:
    try:
        with store.lock_writer():
            job.report = forget(store, references, job.user_name)
            job.erasure_count = count_erasures(store)
    except LinkrError as error:
        job.error_message = str(error)
    # An uncaught exception would print its message, which may quote a record, to the server's log.
    except Exception as error:
        job.error_message, job.has_crashed = f"{type(error).__name__}: {error}", True
    finally:
        job.finished.set()
