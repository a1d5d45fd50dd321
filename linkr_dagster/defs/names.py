"""The names of LinkR's Dagster definitions. All have a prefix, so that they don't collide with a user's."""

import dagster as dg

from linkr_dagster.planning.planner import TaskKind
from linkr_dagster.resolution.run import STEPS

PREFIX = "linkr"
WRITER_POOL = f"{PREFIX}_writer"
SESSION_RESOURCE_KEY = f"{PREFIX}_session"
SENSOR_NAME = f"{PREFIX}_arrivals"
ASSET_NAMES: dict[TaskKind, tuple[str, ...]] = {
    "source": ("staged", "profile"),
    "standardization": ("standardized",),
    "matcher": STEPS,
    "read": ("read",),
    "profile": ("profile",),
    "target": ("delivered",),
}


def get_job_name(kind: TaskKind, name: str) -> str:
    """Return the name of a configuration's asset group and job, from which its other names derive."""
    return f"{PREFIX}_{kind}_{name.replace('-', '_')}"


def get_op_name(kind: TaskKind, name: str) -> str:
    # A job and an op may not share a name, whatever the user calls a source.
    return f"{PREFIX}_run{get_job_name(kind, name).removeprefix(PREFIX)}"


def get_asset_key(kind: TaskKind, name: str, asset: str) -> dg.AssetKey:
    return dg.AssetKey([PREFIX, "sources" if kind == "read" else f"{kind}s", name, asset])


def list_asset_keys(kind: TaskKind, *names: str) -> list[dg.AssetKey]:
    return [get_asset_key(kind, name, asset) for name in names for asset in ASSET_NAMES[kind]]
