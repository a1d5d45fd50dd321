"""Formatting a column alignment for summaries and reports."""

from linkr_dagster.matching.columns.alignment import Alignment


def group_columns_by_field(alignment: Alignment) -> dict[str, dict[str, str]]:
    """Return each field's column in each source. Empty for one source with no renamed column."""
    fields: dict[str, dict[str, str]] = {}
    for source, columns in alignment.items():
        for column, field in columns.items():
            fields.setdefault(field, {})[source] = column
    is_trivial = len(alignment) < 2 and all(set(columns.values()) == {field} for field, columns in fields.items())
    return {} if is_trivial else fields


def format_alignment(alignment: Alignment) -> list[str]:
    """Return lines that account for every column. Fields whose columns all have the field's name share a line."""
    lines = []
    fields_by_sources: dict[tuple[str, ...], list[str]] = {}
    for field, columns in group_columns_by_field(alignment).items():
        if set(columns.values()) == {field}:
            fields_by_sources.setdefault(tuple(columns), []).append(field)
        else:
            lines.append(f"{field} <- {', '.join(f'{source}.{column}' for source, column in columns.items())}")
    for sources, fields in sorted(fields_by_sources.items(), key=lambda entry: -len(entry[0])):
        label = "Same name in" if len(sources) > 1 else "Only in"
        lines.append(f"{label} {', '.join(sources)}: {', '.join(fields)}")
    return lines
