"""Answers the planner's questions about earlier runs from a Dagster instance."""

from typing import override

import dagster as dg

from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.names import get_asset_key
from linkr_dagster.defs.runs import get_latest_metadata_value, should_attempt_work
from linkr_dagster.planning.planner import RunHistory, TableMaterialization

# The metadata entry that identifies the stored edition of a standardized table.
EDITION_KEY = "edition"


class DagsterRunHistory(RunHistory):
    def __init__(self, instance: dg.DagsterInstance, workspace: Workspace) -> None:
        self._instance = instance
        self._workspace = workspace

    @override
    def get_asset_state(self, source_name: str) -> str | None:
        path = self._workspace.get_source(source_name).asset
        event = self._instance.get_latest_materialization_event(dg.AssetKey(list(path))) if path else None
        return f"{event.run_id} {event.timestamp}" if event else None

    @override
    def get_table_materialization(self, table_name: str) -> TableMaterialization:
        key = get_asset_key("standardization", table_name, "standardized")
        event = self._instance.get_latest_materialization_event(key)
        return TableMaterialization(
            get_latest_metadata_value(self._instance, key, EDITION_KEY), event.run_id if event else None
        )

    @override
    def should_attempt(self, work_id: str) -> bool:
        return should_attempt_work(self._instance, work_id)
