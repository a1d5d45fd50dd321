"""The memory limit and the Dask scheduler of a run."""

from pydantic import ByteSize, Field

from linkr_dagster.config.base import Settings


class ComputeConfig(Settings):
    memory: ByteSize | None = Field(None, gt=0, description="Such as 8GB. By default, 80% of the machine or container.")
    scheduler: str | None = Field(None, description="A Dask scheduler, such as tcp://10.0.0.5:8786, to score pairs on.")
    wait_seconds: float = Field(
        30, gt=0, description="How long to wait for the scheduler, or for a worker if none is left."
    )
