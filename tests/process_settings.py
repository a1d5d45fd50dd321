"""A pytest plugin that configures each test process before NumPy and Polars are imported."""

import os
from unittest.mock import patch

from linkr_dagster.cli.process import configure_process

configure_process()

# The workers already occupy every core, so further threads would only contend. Subprocesses keep the default count.
if worker_count := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):
    with patch.dict(os.environ, POLARS_MAX_THREADS=str(max(1, os.process_cpu_count() // worker_count))):
        import polars as pl

        pl.thread_pool_size()
