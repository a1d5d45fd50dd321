"""A run on a real Dask scheduler with two worker processes equals a local run."""

import os
import socket

import pytest

from linkr_dagster.errors import LinkrError
from tests.workspaces import WorkspaceDriver

FUNCTIONS = """
import os, pathlib, signal
from linkr_dagster.functions import comparator

@comparator
def kill_first_worker(left, right, marker_directory, driver_pid):
    if os.getpid() != driver_pid:
        pathlib.Path(marker_directory, str(os.getpid())).touch()
        try:
            pathlib.Path(marker_directory, "killed").touch(exist_ok=False)
        except FileExistsError:
            return float(left[0] == right[0])
        os.kill(os.getpid(), signal.SIGKILL)
    return float(left[0] == right[0])

@comparator
def broken(left, right, **_):
    raise KeyError
"""


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


def test_learned_matcher_on_dask_equals_local_run(workspace, people, scheduler, tmp_path):
    local_workspace = WorkspaceDriver(tmp_path / "local")
    workspace.write_file("resources/compute.yaml", f"scheduler: {scheduler}")
    for driver in (workspace, local_workspace):
        driver.write_matcher(sources=["crm"], batch_size=20_000)
        driver.run_pipeline(people)
    assert workspace.get_clusters().equals(local_workspace.get_clusters())


def test_user_function_on_dask_survives_worker_death(workspace, people, scheduler, tmp_path):
    (marker_directory := tmp_path / "traces").mkdir()
    local_workspace = WorkspaceDriver(tmp_path / "local")
    field = {
        "field": "first_name",
        "compare": "kill_first_worker",
        "options": {"marker_directory": str(marker_directory), "driver_pid": os.getpid()},
    }
    settings = {"sources": ["crm"], "keys": [["last_name"]], "batch_size": 500}
    workspace.write_file("resources/compute.yaml", f"scheduler: {scheduler}")
    for driver in (workspace, local_workspace):
        driver.write_file("resources/functions.py", FUNCTIONS)
        driver.write_matcher(rules=[{"fields": [field]}], **settings)
        driver.run_pipeline(people)
    assert len(list(marker_directory.iterdir())) >= 3
    assert workspace.get_clusters().equals(local_workspace.get_clusters())
    workspace.write_matcher(rules=[{"fields": [field | {"compare": "broken"}]}], **settings)
    with pytest.raises(LinkrError, match=r"'broken' failed.* in the record crm:"):
        workspace.run_pipeline()


def test_run_survives_the_loss_of_the_only_copy_of_the_model(workspace, people, tmp_path):
    from distributed import LocalCluster

    options = {"marker_directory": str(tmp_path), "driver_pid": os.getpid()}
    rule = {"fields": [{"field": "first_name", "compare": "kill_first_worker", "options": options}]}
    workspace.write_file("resources/functions.py", FUNCTIONS)
    workspace.write_matcher(sources=["crm"], keys=[["last_name"]], batch_size=500, rules=[rule])
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        workspace.write_file("resources/compute.yaml", f"scheduler: {cluster.scheduler_address}")
        workspace.run_pipeline(people)
    assert (tmp_path / "killed").exists()
    assert len(workspace.get_clusters()) == len(people)


def test_unreachable_scheduler_preserves_published_version(workspace, people):
    workspace.write_matcher(sources=["crm"], batch_size=1000)
    workspace.run_pipeline(people[:500])
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        workspace.write_file(
            "resources/compute.yaml",
            f"{{scheduler: 'tcp://127.0.0.1:{unused_socket.getsockname()[1]}', wait_seconds: 0.5}}",
        )
        with pytest.raises(LinkrError, match="cannot be reached"):
            workspace.run_pipeline(people[500:1000])
    assert workspace.head.manifest.record_count == 500
