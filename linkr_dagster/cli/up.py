"""`linkr up`: the web app and Dagster's UI and daemon, started and stopped together."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from importlib.metadata import entry_points

import uvicorn
from filelock import FileLock, Timeout

from linkr_dagster.cli.display import print_line
from linkr_dagster.cli.watchdog import ProcessTree, Watchdog
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.config_errors import validate_schedules
from linkr_dagster.defs.dead_runs import fail_dead_runs
from linkr_dagster.defs.runs import open_instance, reload_location
from linkr_dagster.errors import LinkrError
from linkr_dagster.web.app import create_app
from linkr_dagster.web.runs import set_low_priority
from linkr_dagster.web.server import Server, ServerSettings

# Dagster's UI has no login.
HOST = "127.0.0.1"
_POLL_SECONDS = 0.25


def serve_workspace(
    workspace: Workspace, serving: ServerSettings, port: int, dagster_port: int, only: str | None = None
) -> None:
    """Serve until a termination signal arrives or a server exits. `only` selects one of the three components."""
    app = create_app(workspace.root, replace(serving, dagster_url=f"http://{HOST}:{dagster_port}"))
    app_server: Server = app.state.server
    if not serving.is_private and not app_server.accounts.has_users:
        raise LinkrError("serving other machines needs accounts. Add the first with `linkr user add NAME`.")
    components = {only} if only else {"web", "dagster", "daemon"}
    web_server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=2))
    with ExitStack() as stack:
        stop_event = stack.enter_context(_handle_stop_signals())
        for component in sorted(components):
            stack.enter_context(_lock_component(workspace, component))
        instance = stack.enter_context(open_instance(workspace))
        lock_paths = [workspace.dagster_home / f"{component}-watchdog.lock" for component in sorted(components)]
        watchdog = stack.enter_context(closing(Watchdog(lock_paths)))
        if "dagster" in components:
            _bind_socket(HOST, dagster_port, "--dagster-port").close()
        listeners = [_bind_socket(serving.host, port, "--port")] if "web" in components else []
        thread = threading.Thread(target=web_server.run, args=[listeners], daemon=True)
        for message in dict.fromkeys(validate_schedules(workspace).problems.values()):
            print_line(f"Error: {message}", to_stderr=True)
        if "daemon" in components:
            # Only the daemon launches runs, and no other is running.
            fail_dead_runs(instance, workspace, launch_timeout_seconds=0)
            stack.callback(fail_dead_runs, instance, workspace, launch_timeout_seconds=0)
        servers, loaded_workspace = _ServerProcesses(workspace, watchdog), app_server.store.workspace
        stack.callback(servers.process_tree.stop_processes)
        if listeners:
            stack.callback(app_server.runs.stop_jobs)
            stack.callback(setattr, web_server, "should_exit", True)
            thread.start()
            _print_flushed(f"LinkR is at {_build_url(app_server, port)}")
        if "dagster" in components:
            servers.start_server("dagster-webserver", "--host", HOST, "--port", str(dagster_port))
        if "daemon" in components:
            servers.start_server("dagster-daemon", "run")
        has_ui = False
        while not stop_event.wait(_POLL_SECONDS):
            servers.check_running()
            if listeners and not thread.is_alive():
                raise LinkrError("the web app stopped.")
            if "dagster" in components and not has_ui and (has_ui := _is_dagster_ready(dagster_port)):
                _print_flushed(
                    f"Dagster is at http://{HOST}:{dagster_port} and watches {workspace.inbox}. Ctrl-C stops all."
                )
            with suppress(LinkrError):
                if has_ui and (current_workspace := app_server.store.workspace) is not loaded_workspace:
                    loaded_workspace = current_workspace
                    threading.Thread(target=reload_location, args=[HOST, dagster_port], daemon=True).start()


def _print_flushed(text: str) -> None:
    print_line(text)
    sys.stdout.flush()


def _build_url(server: Server, port: int) -> str:
    host = server.serving.host
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/" + ("" if server.accounts.has_users else f"login?token={server.serving.token}")


class _ServerProcesses:
    """The servers, and the processes that they start in turn: code servers and the workers of runs."""

    def __init__(self, workspace: Workspace, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._workspace = workspace
        self._log_directory = workspace.dagster_home / "logs"
        self._servers: dict[str, subprocess.Popen[bytes]] = {}
        self.process_tree = ProcessTree(watchdog.watch_process)

    def start_server(self, script: str, *arguments: str) -> None:
        # Through its entry point, since this Python's scripts need not be on PATH.
        (entry,) = entry_points(group="console_scripts", name=script)
        program = f"from {entry.module} import {entry.attr}; {entry.attr}()"
        common_arguments = [
            "--workspace",
            "workspace.yaml",
            "--log-level",
            "warning",
            "--code-server-log-level",
            "warning",
        ]
        environment = {"DAGSTER_HOME": str(self._workspace.dagster_home), "DAGSTER_DISABLE_TELEMETRY": "1"}
        self._log_directory.mkdir(exist_ok=True)
        with (self._log_directory / f"{script}.log").open("wb") as log:
            server = self._servers[script] = subprocess.Popen(
                [sys.executable, "-c", program, *arguments, *common_arguments],
                cwd=self._workspace.root,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C then reaches only this process, and is not reported as a server's crash.
                start_new_session=True,
            )
        self.process_tree.add_process(server.pid)
        set_low_priority(server.pid)

    def check_running(self) -> None:
        self.process_tree.refresh_descendants()
        if (status := self._watchdog.process.poll()) is not None:
            raise LinkrError(t"the watchdog process stopped with status {status}.")
        for script, server in self._servers.items():
            if server.poll() is not None:
                raise LinkrError(
                    t"{script} stopped with status {server.returncode}. See {self._log_directory / script}.log."
                )


@contextmanager
def _handle_stop_signals() -> Iterator[threading.Event]:
    stop_event = threading.Event()
    signal_numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # `nohup` asks that a hang-up be ignored.
    signal_numbers = [
        number for number in signal_numbers if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
    ]
    previous_handlers = {number: signal.signal(number, lambda *_: stop_event.set()) for number in signal_numbers}
    try:
        yield stop_event
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


@contextmanager
def _lock_component(workspace: Workspace, component: str) -> Iterator[None]:
    """Two daemons on one instance would start every run twice."""
    try:
        acquired_lock = FileLock(workspace.dagster_home / f"{component}.lock").acquire(timeout=0)
    except Timeout:
        raise LinkrError(t"`linkr up` is already running in {workspace.root}.") from None
    with acquired_lock:
        yield


def _bind_socket(host: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or "").split(" (")[0].lower()
        raise LinkrError(t"cannot use port {port} of {host}: {reason}. Choose another with {option}.") from None


def _is_dagster_ready(port: int) -> bool:
    with (
        suppress(OSError, http.client.HTTPException),
        closing(http.client.HTTPConnection(HOST, port, timeout=1)) as connection,
    ):
        connection.request("GET", "/server_info")
        return connection.getresponse().status == http.HTTPStatus.OK
    return False
