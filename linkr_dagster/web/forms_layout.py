"""Sections, labels and suggestions for the settings of each model. A setting that is not listed is still shown."""

_MORE = "More"
# The untitled section is expanded. The others are collapsed.
SECTIONS: dict[str, dict[str, str]] = {
    "MatcherConfig": {
        "": "description sources",
        "Rules": "template rules",
        "Thresholds and review": "thresholds auto_merge",
        "Fields and their meanings": "scorer fields standardize align",
        "Constraints": "must_match non_repeat protected",
        "Masters and golden records": "master golden",
        "Grouping": "grouping order",
        "Linking to a reference": "link",
        "Candidate keys and limits": "keys extra_keys max_pairs batch_size",
        "Own domains and dictionaries": "domains dictionaries",
        "Schedule": "active schedule",
    },
    "SourceConfig": {
        "": "description key mode duplicate_free",
        "Columns": "columns",
        "Reading files": "read",
        "Reading a database": "database schedule reconcile_hours",
        "Reading other results": "matcher standardization asset",
        "Changes and deletions": "changed_at day_first deleted_flag max_deleted",
        "Checks and dataset": "expectations dataset",
    },
    "StandardizationConfig": {"": "description source columns", "Own domains and dictionaries": "domains dictionaries"},
    "ProfileConfig": {
        "": "description source",
        "Profile a database instead": "database",
        "Keep a history": "log summary",
    },
    "TargetConfig": {
        "": "description matcher content file active",
        "Deliver something else": "source standardization",
        "Deliver to a database": "database mode key",
        "Columns": "columns",
    },
    "ConnectionConfig": {
        "": "description kind host port database user",
        "Other ways to log in": "password_env windows_authentication",
        "Driver, URL and options": "driver dsn url options",
    },
    "DomainConfig": {"": "description base replace patterns ignore stop_words synonyms dictionaries"},
    "Rule": {"": "name mode threshold review fields"},
    "RuleField": {
        "": "field compare weight threshold",
        _MORE: "domain null_similar skip non_repeat must_match options",
    },
    "Mapped": {"": "name column type", _MORE: "date_order decimal_mark"},
    "AddedColumn": {"": "name field type domain", _MORE: "constant date_order decimal_mark fields compare options"},
    "MustMatch": {"": "field", _MORE: "domain dictionaries phonetic"},
}
ITEM_LABELS = {
    "Rule": "Rule",
    "RuleField": "Field",
    "KeyConfig": "Key",
    "KeyPart": "Field",
    "MustMatch": "Field",
    "MasterRule": "Master rule",
    "GoldenRule": "Golden rule",
    "Mapped": "Column",
    "AddedColumn": "Column",
    "Expectation": "Expectation",
}
_LABELS = {
    "MatcherConfig.fields": "Meanings",
    "Mapped.column": "From column",
    "align": "Column alignment",
    "auto_merge": "Merge automatically",
    "compare": "Comparator",
    "domain": "Domains",
    "dsn": "DSN",
    "url": "URL",
    "namespace": "Schema",
    "non_repeat": "Never repeats",
    "null_similar": "Blanks agree",
    "password_env": "Password variable",
    "read": "File layout",
    "skip": "Not for candidates",
}
# The category of name that a setting's values refer to and, after a slash, that of its keys.
_NAME_CATEGORIES = {
    **{name: name for name in ("source", "matcher", "standardization", "connection", "domain", "phonetic", "strategy")},
    **{name: name for name in ("namespace", "table", "delimiter")},
    **dict.fromkeys(("field", "fields", "by", "order", "non_repeat"), "field"),
    **dict.fromkeys(("column", "key", "changed_at", "deleted_flag", "Mapped.name"), "column"),
    **dict.fromkeys(("sources", "reference"), "source"),
    "base": "domain",
    "compare": "comparator",
    "dictionaries": "dictionary",
    "standardize": "domain/field",
    "where": "/field",
    "align": "field/source",
    "MatcherConfig.fields": "/field",
    "SourceConfig.expectations": "suite",
    "Expectation.type": "expectation",
    "Expectation.options": "/argument",
}
# These categories accept free text. The others are selected from a list.
FREE_TEXT_CATEGORIES = ("field", "column", "namespace", "table", "delimiter", "expectation", "argument")
SUGGESTIONS = {
    "delimiter": [",", ";", "|", "\t"],
    "argument": ["column", "mostly", "min_value", "max_value", "value_set", "regex", "column_set"],
    "expectation": [
        "expect_column_to_exist",
        "expect_column_values_to_not_be_null",
        "expect_column_values_to_be_unique",
        "expect_column_values_to_be_between",
        "expect_column_values_to_be_in_set",
        "expect_column_values_to_match_regex",
        "expect_column_value_lengths_to_be_between",
        "expect_table_columns_to_match_set",
        "expect_table_row_count_to_be_between",
    ],
}


def get_label(model: str, setting: str) -> str:
    return _LABELS.get(f"{model}.{setting}") or _LABELS.get(setting) or setting.replace("_", " ").capitalize()


def get_name_categories(model: str, setting: str) -> tuple[str, str]:
    value_category, _, key_category = _NAME_CATEGORIES.get(
        f"{model}.{setting}", _NAME_CATEGORIES.get(setting, "")
    ).partition("/")
    return value_category, key_category
