"""The columns of the standardized table that rules read: one for each field and list of domains."""

from collections.abc import Sequence
from typing import NamedTuple

from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.rules import Rule, RuleField
from linkr_dagster.config.schemas import PREFIX
from linkr_dagster.matching.core.configured_keys import list_configured_keys


class FieldVariant(NamedTuple):
    field: str
    domains: tuple[str, ...]

    @property
    def column(self) -> str:
        # No user's column holds our prefix at its start, and hardly one does further on.
        return f"{self.field} {PREFIX}{','.join(self.domains)}" if self.domains else self.field


def get_column_name(field: RuleField) -> str:
    return FieldVariant(field.field, field.domain).column


def list_field_variants(rules: Sequence[Rule], config: MatcherConfig) -> list[FieldVariant]:
    """Return the variants that `rules` compare, and then the fields that only blocking keys use."""
    variants = dict.fromkeys(
        FieldVariant(rule_field.field, rule_field.domain) for rule in rules for rule_field in rule.fields
    )
    key_fields = (key_part.field for key in list_configured_keys(config) for key_part in key.components)
    compared_fields = {variant.field for variant in variants}
    return [*variants, *(FieldVariant(name, ()) for name in dict.fromkeys(key_fields) if name not in compared_fields)]


def map_key_columns(rules: Sequence[Rule]) -> dict[str, str]:
    """Map each field to the column that a configured key reads: that of the first rule to use the field."""
    return {
        rule_field.field: get_column_name(rule_field)
        for rule in reversed(rules)
        for rule_field in reversed(rule.fields)
    }
