"""Detection and standardization of a table that mixes people and organisations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import polars as pl

from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.config.matchers import ScorerName
from linkr_dagster.config.schemas import list_user_columns
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.engine.serialization import StoredField
from linkr_dagster.executors import Executor
from linkr_dagster.matching.mixed.routing import ORGANISATION_PREFIX, RoutingRule, infer_routing_rule
from linkr_dagster.matching.registry import load_learner
from linkr_dagster.standardize.fields import Field, infer_fields


class OrganisationRows(Settings):
    """Which rows of a table of people are organisations, and their fields."""

    routing_rule: Annotated[RoutingRule, stored_as("routing_rule")]
    fields: Annotated[tuple[StoredField, ...], stored_as("fields")]

    @property
    def compared_names(self) -> list[str]:
        return [field.name for field in self.fields if field.semantic_type != "ignore"]

    def standardize_records(
        self, records: pl.DataFrame, people_fields: tuple[Field, ...], executor: Executor
    ) -> pl.DataFrame:
        """Return each row's kind, and both scorers' columns. Those of the other kind are null."""
        is_organisation = self.routing_rule.is_organisation(records)

        def standardize_kind(scorer: ScorerName, fields: tuple[Field, ...], is_selected: pl.Series) -> list[pl.Series]:
            nulls = pl.repeat(None, len(records), dtype=pl.String, eager=True)
            selected_records = records.with_columns(
                records[field.name].zip_with(is_selected, nulls) for field in fields
            )
            values = load_learner(scorer).standardize_records(selected_records, fields, executor)
            return [values[name] for name in list_user_columns(values)]

        organisation_columns = standardize_kind("organisations", self.fields, is_organisation)
        return pl.DataFrame(
            [
                *standardize_kind("people", people_fields, ~is_organisation),
                *(column.alias(ORGANISATION_PREFIX + column.name) for column in organisation_columns),
                is_organisation,
            ]
        )


def split_mixed_table(
    data: pl.DataFrame, scorer: ScorerName, fields: tuple[Field, ...], configured_types: Mapping[str, SemanticType]
) -> tuple[tuple[Field, ...], OrganisationRows] | None:
    """Return the people's fields and the organisations' rows, or None unless `data` has many of each.

    `fields` are as `scorer` reads them. Of `configured_types`, only `ignore` applies to organisations too.
    """
    if scorer == "organisations":
        fields = tuple(
            replace(field, semantic_type="full_name") if field.semantic_type == "organisation_name" else field
            for field in fields
        )
    if not (rule := infer_routing_rule(data, fields)):
        return None
    # Sole traders and shops bear people's names too, so among organisations a name alone does not mark a person.
    if scorer == "organisations" and not (rule.flag or (rule.person_columns and rule.organisation_columns)):
        return None
    is_organisation = rule.is_organisation(data)
    people, organisations = data.filter(~is_organisation), data.filter(is_organisation)
    people_learner, people_fields = load_learner("people"), infer_fields(people, configured_types)
    if scorer == "organisations" and not people_learner.accepts_table(people, people_fields, configured_types):
        return None
    ignored_types = {
        name: semantic_type for name, semantic_type in configured_types.items() if semantic_type == "ignore"
    }
    organisation_fields = load_learner("organisations").refine_fields(
        organisations, infer_fields(organisations, ignored_types), ignored_types
    )
    if not any(field.semantic_type == "organisation_name" for field in organisation_fields):
        return None
    organisation_rows = OrganisationRows(routing_rule=rule, fields=organisation_fields)
    people_fields = tuple(
        replace(field, reason="only organisations are compared by it")
        if field.semantic_type == "ignore" and field.name in organisation_rows.compared_names
        else field
        for field in people_learner.refine_fields(people, people_fields, configured_types)
    )
    return people_fields, organisation_rows
