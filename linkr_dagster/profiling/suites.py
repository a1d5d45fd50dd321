"""Converting a suite's settings to Great Expectations objects, and rejecting those that LinkR does not support."""

import json
import re
from datetime import date, datetime, timedelta
from pathlib import Path
from string.templatelib import Template
from typing import Any

from linkr_dagster.config.expectations import Expectation, SuiteConfig
from linkr_dagster.config.files import documents
from linkr_dagster.errors import LinkrError, describe_unknown_name

_UNSUPPORTED_TYPES = {
    "query|unexpected_rows|other_table": "it reads other data or runs a query. A suite sees only the arriving batch",
    "like_pattern": "it needs SQL. Use expect_column_values_to_match_regex",
    "_type": "every staged value is text. Use expect_column_values_to_be_between, or a regex",
    "kl_divergence": "it is not supported on staged text",
}
_CONDITION_OPTIONS = ("row_condition", "condition_parser")
# LinkR sets these options itself, because the more detailed result formats quote records.
_RESERVED_OPTIONS = (
    "id",
    "batch_id",
    "result_format",
    "catch_exceptions",
    "rendered_content",
    "windows",
    "library_metadata",
)


class ExpectationConfigError(LinkrError):
    def __init__(self, message: Template | str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


def check_suite(path: Path, suite: SuiteConfig) -> None:
    for index, expectation in enumerate(suite.expectations):
        try:
            build_expectation(expectation)
        except ExpectationConfigError as error:
            raise documents.make_located_error(path, ("expectations", index, *error.location), error.message) from None


def build_expectation(expectation: Expectation) -> Any:
    """Return the Great Expectations object for `expectation`, with its options converted for a table of text."""
    from great_expectations.expectations import registry

    name = expectation.type
    rejection_reasons = {
        type_name: _find_rejection_reason(type_name)
        for type_name in registry.list_registered_expectation_implementations()
    }
    if name not in rejection_reasons:
        raise ExpectationConfigError(
            describe_unknown_name(
                "expectation", name, (type_name for type_name in rejection_reasons if not rejection_reasons[type_name])
            ),
            "type",
        )
    if rejection_reasons[name]:
        raise ExpectationConfigError(t"{name} cannot be used: {rejection_reasons[name]}.", "type")
    expectation_class: Any = registry.get_expectation_impl(name)
    known_options = [
        option for option in expectation_class.__fields__ if option not in (*_CONDITION_OPTIONS, *_RESERVED_OPTIONS)
    ]
    options = {}
    for option, value in expectation.options.items():
        if option in _CONDITION_OPTIONS:
            raise ExpectationConfigError(
                "row conditions cannot be used, because they are run as code.", "options", option
            )
        if option not in known_options:
            raise ExpectationConfigError(describe_unknown_name("option", option, known_options), "options", option)
        try:
            options[option] = _convert_option(name, option, value)
        except (ValueError, TypeError, re.error) as error:
            raise ExpectationConfigError(str(error), "options", option) from None
    try:
        return expectation_class(**options)
    except Exception as error:
        # Its validators raise errors of several unrelated kinds.
        first_error: Any = (
            error.errors()[0] if hasattr(error, "errors") else {"loc": [""], "msg": str(error), "type": ""}
        )
        option = first_error["loc"][0]
        message = t"the option {option!r} is missing" if first_error["type"].endswith("missing") else first_error["msg"]
        raise ExpectationConfigError(message, "options", option) from None


def _find_rejection_reason(name: str) -> str | None:
    return next((reason for pattern, reason in _UNSUPPORTED_TYPES.items() if re.search(pattern, name)), None)


def _convert_option(name: str, option: str, value: Any) -> Any:
    serialized = json.dumps(value, default=str)
    if '"$PARAMETER"' in serialized:
        raise ValueError("suite parameters cannot be used. Write the value itself.")
    if option == "json_schema" and re.search(r'"\$(?:ref|dynamicRef|recursiveRef)": "[^#]', serialized):
        raise ValueError("a schema may refer only to parts of itself.")
    if option in ("value_set", "value_pairs_set"):
        return _as_text(value)
    if option in ("regex", "regex_list"):
        for pattern in value if isinstance(value, list) else [value]:
            re.compile(pattern)
    if option in ("min_value", "max_value") and isinstance(value, str | date):
        bound = _parse_bound(str(value))
        if isinstance(bound, datetime) and not re.search("column_(?:values|min|max)_to_be_between", name):
            raise ValueError("expected a number.")
        return bound
    return value


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    # Parsing has discarded the original spelling of values such as 007, 1.50 and True.
    if isinstance(value, str) or type(value) in (int, date) or str(value) == "0":
        return str(value)
    raise ValueError(f"values are compared as text, so put {value} in quotes, as it is written in the data.")


def _parse_bound(text: str) -> float | datetime:
    try:
        if re.match("[0-9]{4}-", text):
            timestamp = datetime.fromisoformat(text)
            return timestamp.replace(tzinfo=None) - (timestamp.utcoffset() or timedelta())
        return float(text)
    except ValueError:
        raise ValueError("expected a number, or a date such as 2024-12-31.") from None
