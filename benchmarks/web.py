"""Time the steward's pages and actions over loopback: alone, with ten stewards, and with ten during a full run.

python -m benchmarks.web SET [--workspace DIR] [--seconds 30] [--stewards 10] [--pause 2] [--nice 12]

A steward waits `pause` seconds on average between requests. With --workspace, the workspace is kept and used again.
--nice lowers the priority of the run, by default as `linkr up` does.
"""

import argparse
import multiprocessing
import os
import random
import re
import socket
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import uvicorn
from lxml import html

from linkr_dagster.administration.scaffold import create_workspace
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches
from linkr_dagster.ingestion.staging import stage_batch
from linkr_dagster.resolution.run import RunOptions, run_matcher
from linkr_dagster.store.store import Store
from linkr_dagster.web.app import create_app
from linkr_dagster.web.server import ServerSettings

MATCHER_NAME = "entities"
MAX_PAGE_NUMBER = 199
Latencies = dict[str, list[float]]


def build_workspace(root: Path, table: Path) -> None:
    create_workspace(root, {"records": [table]}, {"records": SourceConfig(key=("id",))}, MATCHER_NAME, {})
    store = Store(load_workspace(root))
    discover_files(store, "records")
    for batch in list_waiting_batches(store, "records"):
        stage_batch(store, batch.id)
    run_matcher(store, MATCHER_NAME)


def serve_app(root: Path, serving: ServerSettings, listener: socket.socket) -> None:
    uvicorn.Server(uvicorn.Config(create_app(root, serving), log_level="warning")).run([listener])


def run_full_rebuild(root: Path, nice: int) -> None:
    # On Linux each thread has its own priority, and importing has started some.
    for thread in Path("/proc/self/task").iterdir() if nice else ():
        os.setpriority(os.PRIO_PROCESS, int(thread.name), nice)
    run_matcher(Store(load_workspace(root)), MATCHER_NAME, RunOptions(full=True))


class SimulatedSteward:
    def __init__(self, client: httpx.Client, words: list[str], seed: int, pause: float, latencies: Latencies) -> None:
        self._client, self._words, self._pause, self._latencies = client, words, pause, latencies
        self._random = random.Random(seed)
        self._page_count = MAX_PAGE_NUMBER

    def run_session(self, seconds: float) -> None:
        """Repeat the round of requests for `seconds`, and complete at least one."""
        deadline, choice = time.monotonic() + seconds, self._random.choice
        while True:
            self._send_request("search", "entities", params={"q": choice(self._words)})
            self._send_request(
                "filter", "entities", params={"status": "unconfirmed", "max": self._random.uniform(0.9, 1)}
            )
            if entity_ids := self._list_entities_with_duplicates():
                entity = self._send_request("entity", f"entities/{choice(entity_ids)}")
                self._submit_action(
                    entity.get_element_by_id("selected"), choice(["master", "split", "resolve"]), last_only=True
                )
            review = self._send_request("review", "review", params={"page": self._random.randint(1, MAX_PAGE_NUMBER)})
            for form in review.xpath("//form[.//button[@value='keep-left']]"):
                self._submit_action(form, choice(["keep-left", "not-duplicates"]))
            self._send_request("history", "history")
            if time.monotonic() > deadline:
                return

    def _list_entities_with_duplicates(self) -> list[str]:
        """Return the entity IDs on a random page, and update the page count, which the stewards' actions change."""
        page_number = self._random.randint(1, min(self._page_count, MAX_PAGE_NUMBER))
        listing = self._send_request("list", "entities", params={"show": "duplicates", "page": page_number})
        self._page_count = int(listing.xpath("string(//input[@name='page']/@max)") or 1)
        return list(listing.xpath("//tbody/@id"))

    def _submit_action(self, form: Any, action: str, *, last_only: bool = False) -> None:
        records = form.xpath("//input[@name='record']/@value")
        data = {"action": action, "seen": form.fields["seen"], "record": records}
        if last_only:
            data["record"] = form.xpath("//input[@type='checkbox']/@value")[-1:]
        self._send_request("action", "actions", "POST", data=data | {"supersede": "true"})

    def _send_request(self, label: str, path: str, method: str = "GET", **request_options: Any) -> Any:
        time.sleep(self._random.uniform(0, 2 * self._pause))
        start_time = time.perf_counter()
        # A page number beyond the last page redirects to the last page.
        response = self._client.request(method, path, follow_redirects=method == "GET", **request_options)
        # Two stewards can conflict on one entity. The 409 is correct, but is not counted as an action.
        if response.status_code == 409:
            label = "refused action"
        elif response.is_error:
            response.raise_for_status()
        self._latencies[label].append(time.perf_counter() - start_time)
        return html.fromstring(response.text or "<p></p>")


def measure_latencies(root: Path, table: Path, args: argparse.Namespace) -> None:
    processes, serving = multiprocessing.get_context("spawn"), ServerSettings()
    if not (root / "assets").exists():
        build_workspace(root, table)
    sample = pl.read_csv(table, infer_schema=False, n_rows=2000)
    words = [word for column in sample for word in re.findall(r"\w{3,}", " ".join(column.drop_nulls()))]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/matchers/{MATCHER_NAME}/"
        server, run = processes.Process(target=serve_app, args=(root, serving, listener)), None
        server.start()

    def run_phase(title: str, steward_count: int, pause: float, seconds: float) -> None:
        latencies: Latencies = defaultdict(list)

        def run_steward(_: int) -> None:
            headers = {"Authorization": f"Bearer {serving.token}"}
            with httpx.Client(base_url=address, headers=headers, timeout=300, trust_env=False) as client:
                SimulatedSteward(client, words, random.getrandbits(32), pause, latencies).run_session(seconds)

        with ThreadPoolExecutor(steward_count) as pool:
            list(pool.map(run_steward, range(steward_count)))
        for label, durations in sorted(latencies.items()):
            percentiles = " | ".join(f"{latency * 1000:.0f}" for latency in np.percentile(durations, [50, 95, 100]))
            print(f"| {title} | {label} | {len(durations)} | {percentiles} |", flush=True)

    try:
        print("| When | Request | Count | Median, ms | p95, ms | Most, ms |\n|---|---|---|---|---|---|")
        run_phase("first visit, with start-up", 1, 0, 0)
        run_phase("alone", 1, 0, args.seconds / 3)
        run_phase(f"{args.stewards} stewards", args.stewards, args.pause, args.seconds)
        (run := processes.Process(target=run_full_rebuild, args=(root, args.nice))).start()
        run_phase(f"{args.stewards} stewards and a run", args.stewards, args.pause, args.seconds)
        print("The run outlasted the last phase." if run.is_alive() else "The run ended within the last phase.")
        run.join()
        if run.exitcode:
            raise SystemExit("The run failed.")
    finally:
        for process in filter(None, (server, run)):
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--workspace", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--stewards", type=int, default=10)
    parser.add_argument("--pause", type=float, default=2)
    parser.add_argument("--nice", type=int, default=12)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure_latencies(args.workspace or Path(scratch), args.set / "records.csv", args)


if __name__ == "__main__":
    main()
