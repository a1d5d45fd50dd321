"""Warnings about rules and constraints that are unlikely to do what their author intended."""

import json

from linkr_dagster.engine.resolved_config import ResolvedConfig


def collect_config_warnings(resolved_config: ResolvedConfig) -> list[str]:
    placeholder_warnings = [
        f"{field} holds placeholders such as unknown or 99999, on which the rules match records. "
        "Give the field a domain that blanks them."
        for field in resolved_config.placeholder_fields
    ]
    return [*_warn_unmapped_fields(resolved_config), *placeholder_warnings]


def _warn_unmapped_fields(resolved_config: ResolvedConfig) -> list[str]:
    """Warn of fields to which a source maps no column.

    An unmapped constraint field permits wrong merges, so it is always reported. An unmapped rule field is reported only
    if the source has an unused column of the same semantic type.
    """
    matcher, semantic_types = (
        resolved_config.matcher,
        {field.name: field.semantic_type for field in resolved_config.fields},
    )
    rule_fields = [field for rule in matcher.rules for field in rule.fields]
    constraint_fields = [entry if isinstance(entry, str) else entry.field for entry in matcher.must_match]
    constraint_fields += [entry.field for entry in rule_fields if entry.must_match]
    fields_by_source = {source: set(columns.values()) for source, columns in resolved_config.alignment.items()}
    warnings = []
    for field in dict.fromkeys([*constraint_fields, *(entry.field for entry in rule_fields)]):
        mapped_field_sets = [fields for fields in fields_by_source.values() if field in fields]
        for source in (source for source in fields_by_source if field not in fields_by_source[source]):
            unused_columns = [
                column
                for column, other_field in resolved_config.alignment[source].items()
                if semantic_types.get(other_field) == semantic_types.get(field) not in (None, "ignore")
                and not any(other_field in fields for fields in mapped_field_sets)
            ]
            if unused_columns or field in constraint_fields:
                effect = (
                    "`must_match` does not check its records"
                    if field in constraint_fields
                    else "rules find it blank there"
                )
                suggested_alignment = json.dumps(
                    {unused_columns[0] if unused_columns else "COLUMN": field}, ensure_ascii=False
                )
                warnings.append(
                    f"No column of {source} feeds {field}, so {effect}. "
                    f"If one should, give the matcher `align: {{{source}: {suggested_alignment}}}`."
                )
    return warnings
