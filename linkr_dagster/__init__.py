"""LinkR: find the records that describe the same thing, and keep one golden record for each."""

import importlib
from typing import TYPE_CHECKING, Any

from linkr_dagster.errors import LinkrError

if TYPE_CHECKING:
    from linkr_dagster.defs.build import build_definitions
    from linkr_dagster.queries.frame_api import Result, dedupe
    from linkr_dagster.queries.workspace_api import explain, lookup, read, steward

__all__ = ["LinkrError", "Result", "build_definitions", "dedupe", "explain", "lookup", "read", "steward"]

# Imported on first use, so that `linkr --help` loads no Polars and `dedupe` no Dagster.
_MODULES = {
    "build_definitions": "defs.build",
    "dedupe": "queries.frame_api",
    "Result": "queries.frame_api",
    "explain": "queries.workspace_api",
    "lookup": "queries.workspace_api",
    "read": "queries.workspace_api",
    "steward": "queries.workspace_api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
