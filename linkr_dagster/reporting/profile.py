"""A profile as a self-contained page. Other pages can include its body: the macro `body` of profile_parts.html."""

from collections.abc import Sequence
from typing import Any, Protocol

import polars as pl

from linkr_dagster.reporting.pages import create_template_environment


class RenderableProfile(Protocol):
    @property
    def rows(self) -> int: ...
    @property
    def duration(self) -> float: ...
    @property
    def columns(self) -> pl.DataFrame: ...
    @property
    def views(self) -> pl.DataFrame: ...


def build_column_contexts(profile: RenderableProfile) -> list[dict[str, Any]]:
    """Return each column's statistics, with the rows of each of its views under the key `views`."""
    columns: dict[str, dict[str, Any]] = {
        row["column"]: row | {"views": {}} for row in profile.columns.iter_rows(named=True)
    }
    for row in profile.views.iter_rows(named=True):
        columns[row["column"]]["views"].setdefault(row["view"], []).append(row)
    return list(columns.values())


def render_profile(name: str, profile: RenderableProfile, notes: Sequence[str] = ()) -> str:
    template = create_template_environment().get_template("profile.html")
    return template.render(name=name, profile=profile, columns=build_column_contexts(profile), notes=notes)
