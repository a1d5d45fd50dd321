"""JSON Schemas of the YAML files, with which editors complete and check them."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from linkr_dagster import registries
from linkr_dagster.config.compute import ComputeConfig
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.storage import StoreConfig

SCHEMA_DIRECTORY = Path("resources", "schemas")
MODELS: dict[str, type[BaseModel]] = {"store": StoreConfig, "compute": ComputeConfig}
MODELS |= {name: kind.model for name, kind in KINDS.items()}
_REGISTRY_BY_SETTING = {
    "compare": registries.COMPARATORS,
    "phonetic": registries.PHONETICS,
    "strategy": registries.STRATEGIES,
}


def build_json_schema(kind: str) -> dict[str, Any]:
    schema = MODELS[kind].model_json_schema()
    for definition in (schema, *schema.get("$defs", {}).values()):
        for name, setting in definition.get("properties", {}).items():
            # `examples` rather than `enum`, because users can register further names.
            if registry := _REGISTRY_BY_SETTING.get(name, registries.DOMAINS if name in ("domain", "base") else None):
                setting["examples"] = registry.list_names()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def render_schema_files() -> dict[Path, str]:
    return {SCHEMA_DIRECTORY / f"{kind}.json": json.dumps(build_json_schema(kind), indent=1) + "\n" for kind in MODELS}


def format_modeline(kind: str) -> str:
    """Return the comment that links a YAML file two directories below the workspace root to the schema of `kind`."""
    return f"yaml-language-server: $schema=../../{SCHEMA_DIRECTORY.as_posix()}/{kind}.json"
