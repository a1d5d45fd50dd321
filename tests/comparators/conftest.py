import polars as pl
import pytest

from linkr_dagster.comparators.comparator import make_comparator
from linkr_dagster.registries import COMPARATORS, PHONETICS


@pytest.fixture(scope="session")
def score():
    def score_pair(name, left, right, **options):
        compare = make_comparator(name, options, {})
        return compare(pl.Series([left], dtype=pl.String), pl.Series([right], dtype=pl.String)).item()

    return score_pair


@pytest.fixture
def isolated_registries(monkeypatch):
    """Restore the registries' entries after the test."""
    for registry in (COMPARATORS, PHONETICS):
        registry.list_names()
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))
        monkeypatch.setattr(registry, "_user_defined_names", set(registry._user_defined_names))
