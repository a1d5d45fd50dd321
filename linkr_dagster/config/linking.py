"""Linking records to a reference table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from linkr_dagster.config.base import Name, Settings


class LinkConfig(Settings):
    reference: Name = Field(description="The source that the others' records are linked to.")
    column: str | None = Field(None, description="The field that holds existing links, as the reference's keys.")
    consider: Literal["all", "linked", "unlinked"] = Field("all", description="Which records to match.")
    on_match: Literal["link", "nothing"] = Field("link", description="Whether a record that matches is linked.")
    on_no_match: Literal["create", "nothing"] = Field(
        "nothing", description="Whether a record that matches nothing becomes a reference record."
    )

    @model_validator(mode="after")
    def _require_link_column(self) -> Self:
        if self.consider != "all" and self.column is None:
            raise ValueError(f"`consider: {self.consider}` needs the `column` that holds existing links")
        return self
