"""The form of the quick start's page. A control is named `SETTING.FILE` or `SETTING.FILE.COLUMN`, by indexes."""

from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError

from linkr_dagster.administration.quick_start.changes import FileSettings
from linkr_dagster.administration.quick_start.state import PendingFile, QuickStart
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.errors import LinkrError

_TYPES_ADAPTER = TypeAdapter(dict[str, SemanticType])
# The value of an alignment control that separates its column from those of the other files.
_SEPARATE = ""


def list_control_values(quick_start: QuickStart) -> dict[str, str]:
    """Return the value of each control for the stored state.

    Columns and fields are given by index, since browsers normalize the line breaks in submitted values.
    """
    values, fields = {"name": quick_start.name}, _list_fields(quick_start)
    for file in quick_start.files:
        values |= {f"{name}.{file.index}": str(getattr(file.read, name) or "") for name in file.option_names}
        values[f"header.{file.index}"] = "true" if file.read.header else "false"
        values[f"key.{file.index}"] = ""
        for index, column in enumerate(file.columns):
            if column.name == file.key:
                values[f"key.{file.index}"] = str(index)
            values[f"type.{file.index}.{index}"] = column.semantic_type
            values[f"field.{file.index}.{index}"] = str(fields.index(column.field))
    return values


def list_field_choices(quick_start: QuickStart, file: PendingFile) -> dict[str, str]:
    """Return the label of each field that another file feeds, by control value."""
    column_names: dict[str, dict[str, None]] = {}
    for other_file in quick_start.files:
        for column in other_file.columns if other_file is not file else ():
            column_names.setdefault(column.field, {})[f"{column.name} ({other_file.source})"] = None
    fields = _list_fields(quick_start)
    return {str(fields.index(field)): ", ".join(names) for field, names in column_names.items()}


def _list_fields(quick_start: QuickStart) -> list[str]:
    return list(dict.fromkeys(column.field for column in quick_start.list_columns()))


def parse_settings(quick_start: QuickStart, values: Mapping[str, str]) -> dict[int, FileSettings]:
    """Return the settings of each file, by its index. `values` has an entry for each control."""
    fields = {str(index): field for index, field in enumerate(_list_fields(quick_start))}
    return {file.index: _parse_file_settings(file, values, {_SEPARATE: None, **fields}) for file in quick_start.files}


def _parse_file_settings(
    file: PendingFile, values: Mapping[str, str], fields: Mapping[str, str | None]
) -> FileSettings:
    columns = {str(index): column.name for index, column in enumerate(file.columns)}
    options = {name: value for name in file.option_names if (value := values[f"{name}.{file.index}"])}
    try:
        return FileSettings(
            ReadOptions.model_validate(options),
            columns[key_index] if (key_index := values[f"key.{file.index}"]) else None,
            _TYPES_ADAPTER.validate_python(
                {name: values[f"type.{file.index}.{index}"] for index, name in columns.items()}
            ),
            {name: fields[values[f"field.{file.index}.{index}"]] for index, name in columns.items()},
        )
    except ValidationError as error:
        details = error.errors()[0]
        raise LinkrError(t"{file.name}: {details['loc'][0]!r}: {details['msg']}.") from None
    except KeyError as error:
        raise LinkrError(t"{file.name}: no column has the index {error.args[0]!r}. Reload the page.") from None
