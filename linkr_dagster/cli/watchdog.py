"""Stopping the servers of `linkr up` and their descendants, even if that command is killed.

This module is also the watchdog's program. It reads process ids from a pipe, which closes when `linkr up` ends.
"""

import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from filelock import FileLock

_TERMINATION_TIMEOUT_SECONDS = 5


class ProcessTree:
    """Processes and their descendants. Refresh it often, since a dead process's children cannot be listed."""

    def __init__(self, on_added: Callable[[int], None] = lambda pid: None) -> None:
        self._processes: set[psutil.Process] = set()
        self._on_added = on_added

    def add_process(self, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            if (process := psutil.Process(pid)) not in self._processes:
                self._processes.add(process)
                self._on_added(pid)

    def refresh_descendants(self) -> None:
        self._processes = {process for process in self._processes if _is_alive(process)}
        for process in list(self._processes):
            with suppress(psutil.NoSuchProcess):
                if process.parent() not in self._processes:
                    for child in process.children(recursive=True):
                        self.add_process(child.pid)

    def stop_processes(self) -> None:
        """Killing a run is safe: it publishes in one transaction, and resumes from its checkpoint."""
        for send_signal in (psutil.Process.terminate, psutil.Process.kill):
            self.refresh_descendants()
            for process in self._processes:
                with suppress(psutil.NoSuchProcess):
                    send_signal(process)
            psutil.wait_procs(self._processes, _TERMINATION_TIMEOUT_SECONDS)


class Watchdog:
    """A subprocess that holds `lock_paths` until it has stopped every process that it was given.

    The constructor waits for those locks, and so for the servers of a killed predecessor to release their ports.
    """

    def __init__(self, lock_paths: Sequence[Path]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__, *lock_paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            # A signal to the command's process group must not reach it.
            start_new_session=True,
        )
        assert self.process.stdout is not None
        self.process.stdout.readline()

    def watch_process(self, pid: int) -> None:
        assert self.process.stdin is not None
        # The caller detects the watchdog's exit by polling it.
        with suppress(BrokenPipeError):
            self.process.stdin.write(f"{pid}\n".encode())

    def close(self) -> None:
        self.process.communicate()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _run_watchdog(lock_paths: Sequence[str]) -> None:
    with ExitStack() as locks:
        for path in lock_paths:
            locks.enter_context(FileLock(path))
        print("ready", flush=True)
        process_tree = ProcessTree()
        for line in sys.stdin:
            process_tree.add_process(int(line))
        process_tree.stop_processes()


if __name__ == "__main__":
    _run_watchdog(sys.argv[1:])
