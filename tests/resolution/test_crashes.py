"""A run loses no data when it is killed, or when it runs concurrently with other operations."""

import itertools
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.resolution.run import STEPS, Run, run_matcher
from linkr_dagster.store.store import Store
from tests.workspaces import WorkspaceDriver

# Stages and runs, and kills itself just before its nth rename, commit or deletion.
RUN_SCRIPT = """
import itertools, os, pathlib, signal, sys
import sqlalchemy as sa
import linkr_dagster.ingestion.arrivals, linkr_dagster.resolution.run
from tests.workspaces import WorkspaceDriver

write_numbers, kill_at_write = itertools.count(1), int(sys.argv[2])
def count_write(*_):
    if next(write_numbers) == kill_at_write:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(lambda event, arguments: (
    event == "os.rename" or event == "os.remove" and str(arguments[0]).endswith(("draft.json", "parquet"))
) and count_write())
sa.event.listen(sa.Engine, "commit", lambda connection: connection.info.pop("wrote", False) and count_write())
sa.event.listen(sa.Engine, "after_execute", lambda connection, clause, *_: (
    getattr(clause, "is_dml", False) and connection.info.update(wrote=True)))
workspace = WorkspaceDriver(pathlib.Path(sys.argv[1]))
print("started", flush=True)
workspace.run_pipeline()
print("finished", flush=True)
"""
REQUIRED_INTERRUPTIONS = 3
MAX_KILL_ATTEMPTS = 30


def start_run_process(root, kill_at_write=0):
    command = [sys.executable, "-c", RUN_SCRIPT, root, str(kill_at_write)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)


def read_result(workspace):
    outcome = workspace.get_outcome()
    return outcome.clusters_table.rows(), outcome.golden_table.rows()


@pytest.fixture
def pending_run(workspace, people, tmp_path):
    """A factory for copies of a workspace with a pending file, and the results before and after loading that file."""
    workspace.run_pipeline(people.head(1000))
    workspace.add_inbox_file(people.slice(990, 60).with_columns(city=people["city"].head(60)))
    workspace.store.engine.dispose()
    copy_numbers = itertools.count()

    def copy_workspace(directory=tmp_path):
        return WorkspaceDriver(shutil.copytree(workspace.root, directory / f"copy-{next(copy_numbers)}"))

    finished_workspace = copy_workspace()
    finished_workspace.run_pipeline()
    return copy_workspace, read_result(workspace), read_result(finished_workspace)


def check_recovery(workspace, old_result, new_result):
    assert read_result(workspace) in (old_result, new_result)
    workspace.run_pipeline()
    assert read_result(workspace) == new_result
    assert workspace.head.number == 2
    assert len(workspace.store.batches.list_batches()) == 2


@pytest.mark.parametrize("first_write", [1, 2])
def test_run_recovers_from_a_kill_at_each_write(pending_run, first_write):
    copy_workspace, old_result, new_result = pending_run
    for kill_at_write in itertools.count(first_write, 2):
        workspace = copy_workspace()
        with start_run_process(workspace.root, kill_at_write) as process:
            exit_code = process.wait()
        check_recovery(workspace, old_result, new_result)
        if exit_code == 0:
            break
        assert exit_code == -signal.SIGKILL
    assert kill_at_write > 15


def test_run_recovers_from_kills_at_random_times(pending_run):
    copy_workspace, old_result, new_result = pending_run
    with start_run_process(copy_workspace().root) as process:
        process.stdout.readline()
        start_time = time.monotonic()
        process.stdout.readline()
        max_delay = time.monotonic() - start_time
    assert process.returncode == 0
    generator, interrupted_count = random.Random(0), 0
    for _ in range(MAX_KILL_ATTEMPTS):
        workspace = copy_workspace()
        # The second kill hits the recovery from the first.
        for _ in range(2):
            with start_run_process(workspace.root) as process:
                assert process.stdout.readline().strip() == b"started"
                time.sleep(generator.uniform(0, max_delay))
                process.kill()
                has_finished = b"finished" in process.stdout.read()
            assert has_finished or process.returncode == -signal.SIGKILL
            if has_finished:
                # The machine is faster than it was during calibration.
                max_delay *= 0.7
        # Only a run that had staged its batch and had not published counts as interrupted.
        interrupted_count += len(workspace.store.batches.list_batches()) == 2 and workspace.head.number == 1
        check_recovery(workspace, old_result, new_result)
        if interrupted_count == REQUIRED_INTERRUPTIONS:
            break
    assert interrupted_count == REQUIRED_INTERRUPTIONS


def test_run_recovers_from_a_full_disk(pending_run, tmp_path, require):
    copy_workspace, old_result, new_result = pending_run
    (disk := tmp_path / "disk").mkdir()
    mounted = sys.platform == "linux" and not subprocess.call(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk])
    require(mounted, "a small disk can be mounted only by root on Linux")
    try:
        failure_count = 0
        for free_bytes in itertools.count(0, 16_384):
            workspace = copy_workspace(disk)
            # An open connection keeps SQLite's shared memory file, without which it cannot even read.
            with Store(load_workspace(workspace.root)).engine.connect() as reader:
                reader.exec_driver_sql("select * from linkr_versions").all()
                (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - free_bytes))
                try:
                    workspace.run_pipeline()
                    break
                except OSError as error:
                    assert "space" in str(error) or "full" in str(error)
                    failure_count += 1
                assert read_result(workspace) in (old_result, new_result)
            (disk / "filler").unlink()
            check_recovery(workspace, old_result, new_result)
            reader.engine.dispose()
            workspace.store.engine.dispose()
            shutil.rmtree(workspace.root)
        assert failure_count > 4
        assert read_result(workspace) == new_result
    finally:
        subprocess.check_call(["umount", "--lazy", disk])


@pytest.mark.parametrize("last_step", STEPS[:-1])
def test_a_run_resumes_after_its_finished_steps(pending_run, monkeypatch, last_step):
    copy_workspace, _, new_result = pending_run
    workspace = copy_workspace()
    workspace.stage_inbox()
    Run(workspace.store, "people").advance_to(last_step)
    executed_steps, execute_step = [], Run._execute_step

    def record_step(run, step):
        executed_steps.append(step)
        return execute_step(run, step)

    monkeypatch.setattr(Run, "_execute_step", record_step)
    workspace.run_pipeline()
    assert executed_steps == list(STEPS[STEPS.index(last_step) + 1 :])
    assert read_result(workspace) == new_result


def test_a_stale_checkpoint_is_not_resumed(pending_run, people):
    workspace = pending_run[0]()
    workspace.stage_inbox()
    Run(workspace.store, "people").advance_to("clusters")
    assert workspace.run_pipeline(people.slice(2000, 5))["records"] == 1055


@pytest.mark.parametrize("last_step", STEPS[:-1])
def test_a_decision_made_during_a_run_keeps_its_effect_and_its_id(pending_run, last_step):
    workspace = pending_run[0]()
    workspace.stage_inbox()
    run = Run(workspace.store, "people")
    run.advance_to(last_step)
    record = min(min(group) for group in workspace.get_groups() if len(group) > 1)
    receipt = workspace.create_steward().split(f"crm:{record}")
    run.advance_to("golden_records")
    assert frozenset([record]) in workspace.get_groups()
    assert workspace.get_entity_id(record) == receipt.entities[f"crm:{record}"]
    assert workspace.head.manifest.record_count == 1050


def test_two_runs_a_steward_and_a_reader_all_complete(any_workspace, people):
    any_workspace.run_pipeline(people.head(1000))
    any_workspace.add_inbox_file(people.slice(1000, 100))
    any_workspace.stage_inbox()
    barrier, messages = threading.Barrier(4), []

    def run_pipeline():
        store = WorkspaceDriver(any_workspace.root).store
        barrier.wait()
        return run_matcher(store, "people", progress=messages.append)

    def confirm_records():
        steward = WorkspaceDriver(any_workspace.root).create_steward()
        barrier.wait()
        return [steward.confirm(f"crm:k{number}") for number in range(8)]

    def read_counts():
        workspace = WorkspaceDriver(any_workspace.root)
        barrier.wait()
        outcomes = [workspace.get_outcome() for _ in range(8)]
        return {(len(outcome.clusters), outcome.golden["linkr:record_count"].sum()) for outcome in outcomes}

    with ThreadPoolExecutor(4) as pool:
        first_counts, second_counts, _, observed_counts = [
            future.result()
            for future in [pool.submit(task) for task in (run_pipeline, run_pipeline, confirm_records, read_counts)]
        ]
    assert first_counts["records"] == second_counts["records"] == 1100
    assert observed_counts <= {(1000, 1000), (1100, 1100)}
    assert any("Waiting" in message for message in messages)
    assert [entry.kind for entry in any_workspace.store.get_results("people").list_publications()].count("run") == 2
    steward = any_workspace.create_steward()
    assert all(steward.entity(f"crm:k{number}").status in ("confirmed", "recheck") for number in range(8))
