"""Configuration errors, each confined to its file and shown in the asset graph."""

import re

import dagster as dg
from dagster._utils.schedules import is_valid_cron_string

from linkr_dagster.config.files.dependencies import (
    collect_configs,
    invalidate_broken_references,
    invalidate_config,
    locate_config_error,
)
from linkr_dagster.config.workspace import Workspace
from linkr_dagster.defs.names import PREFIX


def validate_schedules(workspace: Workspace) -> Workspace:
    """Add the errors that only Dagster can detect, invalid cron expressions, to the workspace's problems."""
    for reference, config in collect_configs(workspace).items():
        if (schedule := getattr(config, "schedule", None)) is not None and not is_valid_cron_string(schedule):
            message = f"{schedule!r} is not a cron expression, such as '0 2 * * *'"
            workspace = invalidate_config(workspace, *locate_config_error(workspace, reference, ["schedule"], message))
    return invalidate_broken_references(workspace)


def build_error_asset_specs(workspace: Workspace) -> list[dg.AssetSpec]:
    """Build one placeholder asset for each invalid file, in place of the assets that the file would define."""
    messages: dict[tuple[str, str], list[str]] = {}
    for path, message in workspace.problems.items():
        name = re.sub(r"[^A-Za-z0-9_-]", "_", path.stem)
        messages.setdefault((path.parent.name, name), []).append(message)
    return [
        dg.AssetSpec(
            [PREFIX, "mistakes", *key_suffix],
            group_name=f"{PREFIX}_mistakes",
            # Descriptions are Markdown, in which an indented line is shown as written.
            description="\n".join(f"    {line}" for message in file_messages for line in message.splitlines()),
        )
        for key_suffix, file_messages in messages.items()
    ]
