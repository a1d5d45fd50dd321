"""Rate limiting of failed logins."""

import math
import threading
import time

_FAILURES_BEFORE_BACKOFF = {"name": 3, "address": 20}
_MAX_DELAY_SECONDS = 900
_MAX_ENTRIES = 10_000


class Throttle:
    """Exponential backoff after a few failures for one user name, or many from one client address."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, str], tuple[int, float]] = {}
        self._lock = threading.Lock()

    def register_attempt(self, name: str, address: str) -> int:
        """Return the seconds to wait, or 0 to proceed.

        An attempt counts as a failure until `record_success`, so that concurrent attempts are throttled too.
        """
        keys, now = _build_keys(name, address), time.monotonic()
        with self._lock:
            delays = [0.0]
            for key in keys:
                failure_count, last_failure_time = self._failures.get(key, (0, now))
                if (excess := failure_count - _FAILURES_BEFORE_BACKOFF[key[0]]) >= 0:
                    delays.append(last_failure_time + min(2 ** min(excess + 1, 20), _MAX_DELAY_SECONDS) - now)
            if max(delays) <= 0:
                for key in keys:
                    failure_count, last_failure_time = self._failures.pop(key, (0, now))
                    self._failures[key] = (failure_count * (now - last_failure_time < 4 * _MAX_DELAY_SECONDS) + 1, now)
                while len(self._failures) > _MAX_ENTRIES:
                    del self._failures[next(iter(self._failures))]
            return math.ceil(max(delays))

    def record_success(self, name: str, address: str) -> None:
        by_name, by_address = _build_keys(name, address)
        with self._lock:
            self._failures.pop(by_name, None)
            failure_count, last_failure_time = self._failures.get(by_address, (1, 0))
            self._failures[by_address] = (failure_count - 1, last_failure_time)


def _build_keys(name: str, address: str) -> tuple[tuple[str, str], tuple[str, str]]:
    return ("name", name.casefold()[:100]), ("address", address)
