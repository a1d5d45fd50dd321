"""The progress events of a command, as the web app's jobs receive them."""

import time

from linkr_dagster.web.runs import JobRunner


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def run_job(workspace, kind, name, *arguments):
    job = JobRunner(workspace.root).start_job(kind, name, *arguments, erasure_count=0)
    wait_until(lambda: job.succeeded is not None)
    return job


def test_a_job_receives_the_lock_wait_the_dagster_run_and_the_steps(workspace):
    workspace.add_inbox_file("id,name\n1,Runa\n")
    with workspace.store.lock_writer():
        job = JobRunner(workspace.root).start_job("source", "crm", "stage", erasure_count=0)
        wait_until(lambda: job.is_waiting)
    wait_until(lambda: job.succeeded is not None)
    assert (job.succeeded, job.is_waiting, job.step, job.lines) == (True, False, "profile", [])
    assert len(job.dagster_runs) == 1


def test_a_job_receives_an_error_without_its_terminal_prefix(workspace):
    job = run_job(workspace, "matcher", "peeple", "changes")
    assert (job.succeeded, job.has_crashed) == (False, False)
    assert job.lines == ["unknown matcher 'peeple'."]


def test_a_failure_without_an_error_event_is_a_crash(workspace):
    job = run_job(workspace, "matcher", "people", "run", "--unknown-option")
    assert (job.succeeded, job.has_crashed) == (False, True)
    assert "--unknown-option" in job.lines[-1]
