"""The parsing of the annotations that standardization appends to a name."""

import polars as pl

from linkr_dagster.matching.people.extraction.names import _parse_names


def test_annotations_are_separated_from_the_name():
    names = pl.Series(["ann maas [f]", "harold [&rose]", "li li [f] [李丽]", "ann maas", None])
    parts = _parse_names(names, lambda bare_names: {"name": bare_names})
    assert {part: values.to_list() for part, values in parts.items()} == {
        "name": ["ann maas", "harold", "li li", "ann maas", None],
        "sex": ["f", None, "f", None, None],
        "partner": [None, "rose", None, None, None],
        "han": [None, None, "李丽", None, None],
    }
