import dagster as dg
import pytest

from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.defs.launch import materialize_matchers
from linkr_dagster.defs.runs import open_instance
from linkr_dagster.progress import ProgressReporter
from linkr_dagster.resolution.run import RunOptions


@pytest.fixture
def instance(workspace):
    with open_instance(load_workspace(workspace.root)) as dagster_instance:
        yield dagster_instance


@pytest.fixture
def launch(workspace):
    def run_matcher(listener=lambda event: None, **options):
        progress = ProgressReporter(listener)
        return materialize_matchers(load_workspace(workspace.root), ["people"], RunOptions(**options), progress)[
            "people"
        ]

    return run_matcher


@pytest.fixture
def log(instance):
    """Return a function that serializes every event of the instance's runs."""
    return lambda: "".join(
        dg.serialize_value(entry) for run in instance.get_runs() for entry in instance.all_logs(run.run_id)
    )
