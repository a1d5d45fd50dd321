"""The real webserver and daemon, started by `linkr up`."""

import os
import signal
import socket
import time

import psutil
import pytest

from tests.servers import run_server


@pytest.fixture
def server(workspace):
    with run_server(workspace) as process:
        yield process


def wait_for_records(workspace, count):
    results, deadline = workspace.store.get_results("people"), time.monotonic() + 180
    while (head := results.read_head()) is None or head.manifest.record_count < count:
        assert time.monotonic() < deadline, (workspace.root / "dagster_home/logs/dagster-daemon.log").read_text()
        time.sleep(0.2)
    assert head["golden_records"].scan_rows()["linkr:record_count"].sum() == count


def list_live_processes(processes):
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def test_inbox_files_become_golden_records(workspace, people, server, linkr):
    text = people[200:300].write_csv()
    with workspace.add_inbox_file(text[:2000], name="slow.csv").open("a") as slow_file:
        workspace.add_inbox_file(people[:200], name="first.csv")
        wait_for_records(workspace, 200)
        slow_file.write(text[2000:])
    os.utime(workspace.add_inbox_file(people[300:350], name="old.csv"), (1e9, 1e9))
    wait_for_records(workspace, 350)
    staged = sorted((batch.file, batch.loaded.staged_count) for batch in workspace.store.batches.list_batches())
    assert staged == [("first.csv", 200), ("old.csv", 50), ("slow.csv", 100)]
    assert set(workspace.get_clusters()["id"]) == set(people[:350]["id"])

    assert "already running" in linkr("up", "-w", workspace.root, fails=True)
    processes = psutil.Process(server.pid).children(recursive=True)
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0
    assert len(processes) >= 2
    assert not list_live_processes(processes)


def test_servers_end_when_the_command_is_killed_and_when_one_of_them_exits(workspace, server):
    orphans = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    server.wait()
    with run_server(workspace, server.port_options) as restarted_server:
        assert len(orphans) >= 3
        assert not list_live_processes(orphans)

        processes = psutil.Process(restarted_server.pid).children(recursive=True)
        next(process for process in processes if "dagster_webserver" in " ".join(process.cmdline())).kill()
        assert restarted_server.wait(60) == 1
        assert "dagster-webserver stopped with status" in restarted_server.stdout.read()
        assert not list_live_processes(processes)


def test_a_non_loopback_host_requires_accounts(workspace, linkr):
    assert "needs accounts" in linkr("up", "-w", workspace.root, "--host", "0.0.0.0", fails=True)


def test_a_port_in_use_is_reported(workspace, linkr):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"cannot use port {port}" in linkr("up", "-w", workspace.root, "--dagster-port", port, fails=True)
