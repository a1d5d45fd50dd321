"""The key index stores blocking key hashes, so they must not change between releases or depend on labels."""

import numpy as np
import polars as pl
import pytest

from linkr_dagster.config.rules import KeyConfig
from linkr_dagster.matching.core import configured_keys
from linkr_dagster.matching.rules.signatures import LABEL_TEMPLATES, Signature, combine_signatures

EXPECTED_SIGNATURE_HASHES = {
    "whole": 4674870823665181211,
    "head": 17815857023152959860,
    "tail": 17643669069957180476,
    "least": 13009609324782840104,
    "greatest": 7332631303150068099,
    "soundex": 9087965690842608229,
    "metaphone": 3709227454720756463,
    "band": 9599496139250225746,
    "shifted_band": 4029704326041143766,
}
# Each key's settings, its part values for RECORDS, and its seed.
CONFIGURED_KEY_CASES = [
    ({"fields": ["name"]}, ["robert"], 1579384326),
    ({"fields": ["name", "city"]}, ["robert", "oslo"], 221222389),
    ({"fields": [{"field": "name", "prefix": 4}]}, ["robe"], 2316891944),
    ({"fields": [{"field": "name", "phonetic": "soundex", "prefix": 2}]}, ["R1"], 1624420874),
    ({"fields": ["name", "city"], "window": 3}, ["robert", "oslo"], 3117179197),
]
RECORDS = pl.DataFrame({"name": ["robert"], "city": ["oslo"]})


def compute_signature_hash(signature):
    return combine_signatures([signature], {signature: np.ones(1, np.uint64)}, 1)[1].item()


@pytest.mark.parametrize("kind", LABEL_TEMPLATES)
def test_automatic_key_hash_is_fixed_and_independent_of_its_label(kind, monkeypatch):
    signature = Signature("name", "name", kind, 4.0, False)
    assert compute_signature_hash(signature) == EXPECTED_SIGNATURE_HASHES[kind]
    monkeypatch.setitem(LABEL_TEMPLATES, kind, "reworded {field}")
    assert signature.label == "reworded name"
    assert compute_signature_hash(signature) == EXPECTED_SIGNATURE_HASHES[kind]


@pytest.mark.parametrize(("settings", "part_values", "seed"), CONFIGURED_KEY_CASES)
def test_configured_key_hash_is_fixed_and_independent_of_its_label(settings, part_values, seed, monkeypatch):
    # The seed is pinned, since the output of `hash_rows` may differ between Polars versions.
    expected_hashes = pl.DataFrame([part_values], orient="row").hash_rows(seed=seed).to_list()
    key = KeyConfig(**settings)
    assert configured_keys.compute_configured_key(key, RECORDS, {}, None).values.tolist() == expected_hashes
    monkeypatch.setattr(configured_keys, "describe_configured_key", lambda key: ["reworded"])
    reworded_key = configured_keys.compute_configured_key(key, RECORDS, {}, None)
    assert (reworded_key.name, reworded_key.values.tolist()) == ("reworded", expected_hashes)
