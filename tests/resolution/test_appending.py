"""A batch that only adds records makes the scorer bind an empty frame: the earlier rows of the touched records."""

import pytest

from benchmarks.make_people import make_people
from benchmarks.make_suppliers import make_suppliers


@pytest.mark.parametrize("generate_records", [make_people, make_suppliers])
def test_appending_records_equals_a_rebuild(workspace, generate_records):
    records = generate_records(200).drop("entity")
    workspace.run_pipeline(records[:190])
    workspace.run_pipeline(records[190:])
    incremental_groups = workspace.get_groups()
    workspace.run_pipeline(full=True)
    assert workspace.get_groups() == incremental_groups
