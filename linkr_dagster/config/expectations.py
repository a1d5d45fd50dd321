"""A suite of Great Expectations that each arriving batch of a source is checked against."""

from typing import Any

from pydantic import Field

from linkr_dagster.config.base import Settings


class Expectation(Settings):
    type: str = Field(description="Its name in Great Expectations, such as expect_column_values_to_not_be_null.")
    options: dict[str, Any] = Field({}, description="Its arguments, such as column and mostly.")
    blocking: bool = Field(True, description="A batch that fails it is quarantined. Otherwise it only warns.")


class SuiteConfig(Settings):
    description: str = Field("", description="What it is for, in your own words.")
    expectations: tuple[Expectation, ...] = Field((), description="What each arriving batch must satisfy.")
