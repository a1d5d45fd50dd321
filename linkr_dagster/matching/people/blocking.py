"""The candidate search for people: the keys in force, and the order of records within an oversized block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Ints, Pairs
from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.rules import KeyConfig
from linkr_dagster.matching.core.candidates import WINDOW
from linkr_dagster.matching.core.configured_keys import (
    compute_configured_key,
    describe_configured_key,
    format_key_values,
    list_configured_keys,
)
from linkr_dagster.matching.core.encoding import argsort_by_content, has_equal_codes
from linkr_dagster.matching.core.scorer import Blocker, BlockingKey
from linkr_dagster.matching.people.attributes import PRIORS, Attribute
from linkr_dagster.matching.people.extraction.profile import Profile
from linkr_dagster.matching.people.keys import (
    KeyPart,
    KeyParts,
    compute_key_values,
    describe_key,
    hash_records,
    select_keys,
)
from linkr_dagster.matching.people.records import Records

WHOLE_RECORD = "every field"


class ProfileKey(Settings):
    parts: Annotated[KeyParts, stored_as("parts")]
    labels: Annotated[tuple[str, ...], stored_as("labels")]
    # As in `BlockingKey`.
    largest_block: Annotated[int | None, stored_as("largest_block")] = 0
    # Whether the key also pairs the records of a value that many people share, as a configured key does.
    includes_shared: Annotated[bool, stored_as("includes_shared")] = False


class Blocking(Settings):
    profile_keys: Annotated[tuple[ProfileKey, ...], stored_as("profile_keys")]
    # The configured keys that read standardized fields rather than the profile.
    field_keys: Annotated[tuple[KeyConfig, ...], stored_as("field_keys")]
    max_pairs: Annotated[int | None, stored_as("max_pairs")]

    def describe_keys(self) -> list[list[str]]:
        return [*(list(key.labels) for key in self.profile_keys), *map(describe_configured_key, self.field_keys)]


def configure_blocking(profile: Profile, records: Records, config: MatcherConfig) -> Blocking:
    labels = {attribute: profile.get_label(attribute) for attribute in Attribute}
    profile_keys, field_keys = [], []
    if not config.keys and any(PRIORS[attribute].is_identifying for attribute in records.columns):
        selected = select_keys(records.columns, records.record_count)
        profile_keys = [ProfileKey(parts=parts, labels=describe_key(parts, labels)) for parts in selected]
    for key in list_configured_keys(config):
        attributes = [_find_attributes(labels, part.field) for part in key.components]
        # The profile pools context, and splits off incomplete birth dates, so its values are not such a field's.
        is_reshaped = [Attribute.CONTEXT] in attributes or (
            [Attribute.BIRTH_DATE] in attributes and records.has_partial_dates
        )
        if (
            key.window
            or is_reshaped
            or not all(attributes)
            or any(part.prefix or part.phonetic for part in key.components)
        ):
            field_keys.append(key)
        else:
            parts = tuple(KeyPart(attribute=name) for name in Attribute if any(name in names for names in attributes))
            largest_block = 0 if key.largest_block == WINDOW + 1 else key.largest_block
            profile_keys.append(
                ProfileKey(
                    parts=parts, labels=describe_key(parts, labels), largest_block=largest_block, includes_shared=True
                )
            )
    return Blocking(profile_keys=profile_keys, field_keys=field_keys, max_pairs=config.max_pairs)


def _find_attributes(labels: dict[Attribute, str], name: str) -> list[Attribute]:
    """A key may name an attribute by its label, or a whole name, which stands for its given and family names."""
    name_parts = (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME)
    return [attribute for attribute, label in labels.items() if label == name] or [
        attribute for attribute in name_parts if labels[attribute].startswith(f"{name} (")
    ]


@dataclass(frozen=True)
class CandidateSearch(Blocker):
    """The `Blocker` for people. It needs no weights, which are fitted to its pairs."""

    blocking: Blocking
    records: Records
    # Needed only for `Blocking.field_keys`.
    standardized: pl.DataFrame

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        return [
            *(partial(self._compute_profile_key, key) for key in self.blocking.profile_keys),
            self._compute_whole_record_key,
            *(
                partial(compute_configured_key, key, self.standardized, {}, self.blocking.max_pairs)
                for key in self.blocking.field_keys
            ),
        ]

    def has_same_content(self, pairs: Pairs) -> Bools:
        return has_equal_codes((column.codes for column in self.records.columns.values()), pairs)

    def sort_by_content(self, positions: Ints) -> Ints:
        # By text, since codes differ between frames. The given name comes late: sorted first, it would keep a Bob
        # from ever being the neighbour of his Robert.
        attributes = sorted(
            self.records.columns, key=lambda name: (not PRIORS[name].is_identifying, name == Attribute.GIVEN_NAME)
        )
        columns = (self.records.columns[attribute] for attribute in attributes)
        return argsort_by_content(
            (column.decode(slot[positions]) for column in columns for slot in column.codes), positions
        )

    def _compute_profile_key(self, key: ProfileKey) -> BlockingKey:
        columns = self.records.columns
        if key.includes_shared:
            columns = {attribute: column.with_shared_values() for attribute, column in columns.items()}

        def format_value(position: int) -> str:
            key_columns = (columns[part.attribute] for part in key.parts)
            return format_key_values(column.decode(column.codes[:, position]).drop_nulls()[0] for column in key_columns)

        positions, values = compute_key_values(columns, key.parts)
        return BlockingKey(
            " + ".join(key.labels), positions, values, key.largest_block, self.blocking.max_pairs, format_value
        )

    def _compute_whole_record_key(self) -> BlockingKey:
        """Identical records always meet, even if they have no value for any other key."""
        columns, is_needed = self.records.columns, np.zeros(self.records.record_count, bool)
        for attribute, column in columns.items():
            if PRIORS[attribute].is_identifying:
                is_needed |= column.is_filled
        for key in self.blocking.profile_keys:
            if all(part.attribute in columns for part in key.parts):
                is_needed &= ~np.logical_and.reduce([columns[part.attribute].is_filled for part in key.parts])
        rows = np.flatnonzero(is_needed)
        return BlockingKey(WHOLE_RECORD, rows, hash_records(columns, rows))
