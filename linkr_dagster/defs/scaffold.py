"""The Dagster files of a workspace. They contain no absolute path, so the directory can be moved."""

_WORKSPACE_YAML = """\
# Dagster's code location. Start Dagster in this directory, as `linkr up` does.
load_from:
  - python_module:
      module_name: linkr_dagster.defs.location
      location_name: linkr
"""

_INSTANCE_YAML = """\
telemetry:
  enabled: false

# The dialog that asks a first visitor for an email address.
nux:
  enabled: false

# The store has one writer, so the runs of its pool take turns.
concurrency:
  pools:
    default_limit: 1
    granularity: run

run_coordinator:
  module: dagster
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1

# What a library prints may quote records, and Dagster's UI has no login.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# The sensor looks every few seconds, and mostly finds nothing.
retention:
  sensor:
    purge_after_days:
      skipped: 1
"""

DAGSTER_FILES: dict[str, str] = {"workspace.yaml": _WORKSPACE_YAML, "dagster_home/dagster.yaml": _INSTANCE_YAML}
