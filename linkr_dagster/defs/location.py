"""The module that `workspace.yaml` loads. The workspace is the directory in which Dagster was started."""

from pathlib import Path

import dagster as dg

from linkr_dagster.defs.build import build_definitions

# Runs started from the asset graph belong to no LinkR job, and use the location's executor.
defs = dg.Definitions.merge(build_definitions(Path.cwd()), dg.Definitions(executor=dg.in_process_executor))
