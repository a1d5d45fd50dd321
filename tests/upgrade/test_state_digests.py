"""Stored read stamps and delivery states contain these digests. If one changes, unchanged tables are read again."""

import pytest

from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.store.state_digests import compute_state_digest

TABLE = {
    "database": {"connection": "billing", "table": "accounts"},
    "columns": ["id", {"name": "born", "type": "date"}],
}


@pytest.mark.parametrize(
    ("config_class", "settings", "released_digest"),
    [
        (SourceConfig, {"key": "id", **TABLE}, "1f88fc85822b9638"),
        (TargetConfig, {"matcher": "people", **TABLE}, "df6a11e2ae447e58"),
        (ConnectionConfig, {"kind": "postgresql", "host": "localhost", "database": "sales"}, "5df7394a47b7ccf3"),
    ],
)
def test_digest_of_a_config_equals_that_of_the_release(config_class, settings, released_digest):
    assert compute_state_digest(config_class.model_validate(settings)) == released_digest


def test_renaming_a_config_class_keeps_its_digest():
    source = SourceConfig.model_validate({"key": "id", **TABLE})
    original_name, SourceConfig.__name__ = SourceConfig.__name__, "RenamedConfig"
    try:
        assert repr(source).startswith("RenamedConfig(")
        assert compute_state_digest(source) == "1f88fc85822b9638"
    finally:
        SourceConfig.__name__ = original_name
