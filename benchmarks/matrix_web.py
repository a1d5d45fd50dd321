"""The cells of the matrix that go through a running `linkr up`. Their CPU time is that of all its processes."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import httpx
import psutil
from lxml import html

from benchmarks.matrix_workspace import (
    ASSETS,
    MATCHER,
    SOURCE,
    BenchmarkWorkspace,
    Cells,
    Measurement,
    list_input_files,
    measure_call,
)

_PAGES, _API = f"/matchers/{MATCHER}", f"/api/matchers/{MATCHER}"
_TIMEOUT_SECONDS = 1800


class AppClient:
    def __init__(self, client: httpx.Client, pid: int) -> None:
        self.client, self._process = client, psutil.Process(pid)

    def time_operation(self, operation: Callable[[], object]) -> Measurement:
        return measure_call(operation, self._get_cpu_seconds)

    def send_request(self, method: str, path: str, **request_options: Any) -> httpx.Response:
        return self.client.request(method, path, **request_options).raise_for_status()

    def run_job(self, path: str, **request_options: Any) -> None:
        """Submit a job by a POST to `path`, and poll the job's page until it finishes."""
        job_path = self.send_request("POST", path, **request_options).url.path
        while (page := html.fromstring(self.send_request("GET", job_path).text)).xpath("//*[@data-live]"):
            time.sleep(0.1)
        if alerts := page.xpath("//*[@role='alert']"):
            raise SystemExit(f"{path} failed: {alerts[0].text_content()}")

    def wait_for_entity(self, record: str) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self.client.get(f"{_API}/entities/{record}").is_error:
            if time.monotonic() > deadline:
                raise SystemExit(f"{record} was never published")
            time.sleep(0.2)

    def _get_cpu_seconds(self) -> float:
        total = 0.0
        for process in (self._process, *self._process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total


@contextmanager
def start_server(workspace: BenchmarkWorkspace, *options: str) -> Iterator[AppClient]:
    with socket.create_server(("127.0.0.1", 0)) as web_socket, socket.create_server(("127.0.0.1", 0)) as dagster_socket:
        port, dagster_port = web_socket.getsockname()[1], dagster_socket.getsockname()[1]
    arguments = ["up", "-w", workspace.root, "--port", port, "--dagster-port", dagster_port, *options]
    command = [sys.executable, "-m", "linkr_dagster", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (token := server.stdout.readline().partition("token=")[2].strip()):
                raise SystemExit("`linkr up` did not start")
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"Authorization": f"Bearer {token}"},
                timeout=_TIMEOUT_SECONDS,
                follow_redirects=True,
                trust_env=False,
            ) as client:
                client.get("/").raise_for_status()
                yield AppClient(client, server.pid)
        finally:
            server.terminate()


def build_web_cells(workspace: BenchmarkWorkspace) -> Cells:
    """Each cell starts its own server, because the first run replaces the workspace."""
    left, right = workspace.pair

    def request_lookup(app: AppClient) -> None:
        app.send_request("POST", f"{_API}/lookup", json={"values": workspace.values})

    def request_explanation(app: AppClient) -> None:
        app.send_request("GET", f"{_API}/explain", params={"left": left, "right": right})

    def upload_files(app: AppClient) -> None:
        with ExitStack() as stack:
            files = [("files", stack.enter_context(path.open("rb"))) for path in list_input_files(workspace.table)]
            columns_path = app.send_request("POST", "/start", files=files).url.path
        app.run_job(columns_path, data={"name": "uploaded", "action": "confirm", "revision": "0"})

    def roll_back(app: AppClient) -> None:
        page = html.fromstring(app.send_request("GET", f"{_PAGES}/versions").text)
        app.send_request("POST", page.xpath("//form[contains(@action, '/rollback')]/@action")[0])

    def make_job_runner(path: str) -> Callable[[AppClient], None]:
        return lambda app: app.run_job(f"{path}/run")

    operations = {
        "stage": make_job_runner(f"/sources/{SOURCE}"),
        "first run": make_job_runner(_PAGES),
        "incremental run": make_job_runner(_PAGES),
        "rollback": roll_back,
        **{feature: make_job_runner(f"/{directory}/{name}") for feature, (directory, name, _) in ASSETS.items()},
        "export": lambda app: app.send_request("GET", f"{_PAGES}/download"),
        "lookup": request_lookup,
        "explain": request_explanation,
        "merge": lambda app: app.send_request(
            "POST", f"{_API}/merge", json={"records": workspace.pair, "supersede": True}
        ),
        "split": lambda app: app.send_request("POST", f"{_API}/split", json={"records": [left], "supersede": True}),
        "dedupe": upload_files,
    }
    warm_ups = {
        "lookup": request_lookup,
        "explain": request_explanation,
        "merge": request_lookup,
        "split": request_lookup,
    }

    def measure_cell(feature: str) -> Measurement:
        if feature == "dedupe":
            workspace.create_workspace()
        with start_server(workspace, "--only", "web") as app:
            if feature in warm_ups:
                warm_ups[feature](app)
            return app.time_operation(partial(operations[feature], app))

    return {feature: partial(measure_cell, feature) for feature in operations}


def measure_inbox_latency(workspace: BenchmarkWorkspace) -> Measurement:
    """Time a file from the inbox to publication. An untimed file first confirms that the daemon has started."""
    with start_server(workspace) as app:
        app.wait_for_entity(workspace.add_inbox_file("first"))
        return app.time_operation(lambda: app.wait_for_entity(workspace.add_inbox_file("second")))
