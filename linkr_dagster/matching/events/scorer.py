"""The fixed rules that decide whether two rows record one event."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Floats, Ints, Pairs
from linkr_dagster.config.schemas import EVIDENCE
from linkr_dagster.matching.core.configured_keys import compute_configured_key
from linkr_dagster.matching.core.encoding import argsort_by_content
from linkr_dagster.matching.core.scorer import BlockingKey, Scorer
from linkr_dagster.matching.events.comparison import Level, compare_codes, compare_exactly, compare_texts, compare_times
from linkr_dagster.matching.events.roles import Role, select_date, select_event_date, select_signed_amount, select_time
from linkr_dagster.standardize.wordlists import build_word_pattern

if TYPE_CHECKING:
    from linkr_dagster.matching.events.model import EventModel

TEXT_ROLES = (Role.PARTY, Role.DESCRIPTION)
CODE_ROLES = (Role.REFERENCE, Role.SERIAL)
# `standardize_date` retains this format if no value of the column determines the order of day and month.
_AMBIGUOUS_DATE_PATTERN = "^([0-9]{2})/([0-9]{2})/([0-9]{4})$"
# A time, and a date with a time, in standardized text.
_TEXT_TIME_PATTERN = r"\b([0-9]{1,2})h([0-5][0-9])\b"
_TEXT_TIMESTAMP_PATTERN = r"\b([0-9]{1,4} [0-9]{1,2} [0-9]{1,4} [0-9]{1,2}h[0-5][0-9])\b"
_CONFIRMED_SCORE, _MATCH_SCORE, _LIKELY_SCORE, _POSSIBLE_SCORE = 0.99, 0.9, 0.5, 0.3
# A card payment is posted a few days after it is authorized. Instalments are at least a week apart.
_MAX_POSTING_DELAY_DAYS = 5
# For each role, the nominal match weights in bits of an agreement and of a disagreement. They rank the evidence for
# display and for calibration by stewards' decisions. The rules do not add them up.
MATCH_WEIGHTS = dict.fromkeys(Role, (1.0, -2.0)) | {
    **dict.fromkeys((Role.DATE, Role.AMOUNT, Role.DEBIT, Role.TIME), (4.0, -8.0)),
    **dict.fromkeys((Role.BALANCE, *CODE_ROLES), (8.0, -8.0)),
    Role.DISCRIMINATOR: (1.0, -8.0),
    Role.PARTY: (4.0, -4.0),
}


@dataclass(frozen=True)
class EventScorer(Scorer):
    model: EventModel
    standardized: pl.DataFrame

    def _list_fields(self, *roles: Role) -> list[str]:
        return [name for name, role in self.model.roles.items() if role in roles]

    @cached_property
    def events(self) -> pl.DataFrame:
        """The values that are pooled over several fields."""
        roles, null = self.model.roles, pl.lit(None, pl.String)
        date = select_event_date(roles)
        text, all_text = (
            pl.concat_str(*map(pl.col, self._list_fields(*text_roles)), null, separator=" ", ignore_nulls=True)
            for text_roles in (TEXT_ROLES, (*TEXT_ROLES, Role.DETAIL))
        )
        hour, minute = (text.str.extract(_TEXT_TIME_PATTERN, group).cast(pl.Int32) for group in (1, 2))
        # `with_columns` broadcasts the literals of a role that no field has.
        pooled = {
            "date": date,
            "unordered_date": _sort_day_and_month(date),
            "is_ambiguous_date": date.str.contains(_AMBIGUOUS_DATE_PATTERN),
            "day": date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32),
            "time": pl.coalesce(*map(select_time, self._list_fields(Role.TIME) + self._list_fields(Role.DATE)), null),
            "value_date": pl.coalesce(*map(select_date, self._list_fields(Role.VALUE_DATE)), null),
            # Modulo 12 hours, so that `8:05 PM` does not conflict with `20:05`.
            "text_time": hour % 12 * 60 + minute,
            "text_timestamp": text.str.extract(_TEXT_TIMESTAMP_PATTERN),
            "amount": select_signed_amount(roles),
            "text": text.replace("", None),
            "is_refund": all_text.str.contains(rf"\b{build_word_pattern('refund_words')}\b"),
        }
        return self.standardized.with_columns(**pooled).select(*pooled)

    @cached_property
    def _references(self) -> dict[str, pl.Series]:
        """For each code field, the values that can identify an event: those with a digit that do not recur."""
        recurring = self.model.recurring_references.implode()
        return {
            name: self.standardized.select(
                pl.when(pl.col(name).str.contains("[0-9]") & ~pl.col(name).is_in(recurring)).then(pl.col(name))
            ).to_series()
            for name in self._list_fields(*CODE_ROLES)
        }

    def get_key_factories(self) -> Sequence[Callable[[], BlockingKey]]:
        model = self.model
        automatic_keys = {"date + amount": self.events["unordered_date", "amount"]} | {
            name: references.str.replace("^[a-z]+0*", "").to_frame() for name, references in self._references.items()
        }
        if self._list_fields(Role.VALUE_DATE):
            automatic_keys["value date + amount"] = self.events["value_date", "amount"]
        return [
            *(
                partial(_build_key, seed, *key)
                for seed, key in enumerate(automatic_keys.items())
                if model.has_automatic_keys
            ),
            *(
                partial(compute_configured_key, key, self.standardized, {}, model.max_pairs)
                for key in model.configured_keys
            ),
        ]

    def sort_by_content(self, positions: Ints) -> Ints:
        columns = [self.standardized[name].gather(positions) for name in self._list_fields(Role.PARTY, Role.BALANCE)]
        sort_columns = [column.str.split(" ").list.sort().list.join(" ") for column in columns]
        return argsort_by_content([*sort_columns, *self.events[positions]["time", "text"]], positions)

    def has_same_content(self, pairs: Pairs) -> Bools:
        is_same = np.ones(len(pairs), bool)
        for column in map(self.standardized.get_column, self.model.roles):
            is_same &= column.gather(pairs.left).eq_missing(column.gather(pairs.right)).to_numpy()
        return is_same

    def _compare_field(self, name: str, pairs: Pairs) -> Ints:
        role, column = self.model.roles[name], self.standardized[name]
        if role in (Role.DATE, Role.TIME):
            compare = compare_times
        elif role in (*TEXT_ROLES, Role.DETAIL, Role.VALUE_DATE):
            compare = compare_texts
        else:
            compare = compare_codes if role in (*CODE_ROLES, Role.DISCRIMINATOR) else compare_exactly
        return compare(column.gather(pairs.left), column.gather(pairs.right))

    def _compare_role(self, role: Role, pairs: Pairs) -> Ints:
        """Return the worst level among the fields of `role`."""
        levels = [self._compare_field(name, pairs) for name in self._list_fields(role)]
        return np.maximum.reduce([np.full(len(pairs), Level.BLANK), *levels])

    def compare_parties(self, pairs: Pairs) -> Ints:
        """Where a record has no party, as in a source that has only a description, compare all their text."""
        levels = self._compare_role(Role.PARTY, pairs)
        blank_pairs, text = pairs[levels == Level.BLANK], self.events["text"]
        levels[levels == Level.BLANK] = compare_texts(text.gather(blank_pairs.left), text.gather(blank_pairs.right))
        return levels

    def _apply_rules(self, pairs: Pairs) -> tuple[Floats, Bools]:
        """Return each pair's score, and whether a conflict must keep its records in separate entities."""
        left, right = self.events[pairs.left], self.events[pairs.right]
        same_date, same_amount, same_value_date, same_text_timestamp = (
            compare_exactly(left[name], right[name]) == Level.EQUAL
            for name in ("date", "amount", "value_date", "text_timestamp")
        )
        is_alternative_reading = (left["is_ambiguous_date"] != right["is_ambiguous_date"]) & (
            left["unordered_date"] == right["unordered_date"]
        )
        same_date |= is_alternative_reading.fill_null(False).to_numpy()
        is_near_date = ((left["day"] - right["day"]).abs() <= _MAX_POSTING_DELAY_DAYS).fill_null(False).to_numpy()
        has_opposite_sign = left["amount"].str.starts_with("-") != right["amount"].str.starts_with("-")
        is_reversal = has_opposite_sign.fill_null(False).to_numpy()
        if not self.model.has_signed_amounts:
            is_reversal = is_reversal | (left["is_refund"] != right["is_refund"]).to_numpy()
        same_reference = np.zeros(len(pairs), bool)
        for references in self._references.values():
            same_reference |= _is_agreement(
                compare_codes(references.gather(pairs.left), references.gather(pairs.right))
            )
        time, party = compare_times(left["time"], right["time"]), self.compare_parties(pairs)
        balance, reference, serial, discriminator, description, detail = (
            self._compare_role(role, pairs)
            for role in (Role.BALANCE, Role.REFERENCE, Role.SERIAL, Role.DISCRIMINATOR, Role.DESCRIPTION, Role.DETAIL)
        )
        detail = np.maximum(detail, self._compare_role(Role.VALUE_DATE, pairs))
        text_time = compare_exactly(left["text_time"], right["text_time"])
        has_conflict = np.maximum.reduce([time, text_time, balance, reference, discriminator]) == Level.DIFFERENT
        is_compatible = same_amount & ~has_conflict & (serial != Level.DIFFERENT)
        # Where amounts have no sign, a type may be all that tells a refund from its payment.
        has_same_direction = (detail <= Level.VARIANT) | self.model.has_signed_amounts | self.model.has_direction_field
        is_confirmed_by_reference = (
            same_reference
            & (same_date | is_near_date)
            & ((party <= Level.OVERLAPPING) | (same_date & self.model.has_rare_coincidences))
            & has_same_direction
        )
        is_confirmed_by_balance = same_date & (balance == Level.EQUAL)
        is_same_day_repeat = same_date & same_amount & ~has_conflict
        has_same_details = (np.maximum(description, detail) <= Level.VARIANT) | _is_agreement(time)
        has_same_text = _is_agreement(party) & (description <= Level.VARIANT)
        is_reposted = is_compatible & same_value_date & is_near_date & has_same_text
        # Export formats spell a type differently, so a timestamp in the text outweighs it, unless it may be the sign.
        is_confirmed_by_text = same_text_timestamp & has_same_text & has_same_direction
        rules = (
            (is_reversal, 0),
            (same_amount & self.has_same_content(pairs) & same_date, 1),
            (is_compatible & (is_confirmed_by_reference | is_confirmed_by_balance), _CONFIRMED_SCORE),
            (is_compatible & same_date & _is_agreement(party) & has_same_details, _MATCH_SCORE),
            (is_compatible & (same_date | is_reposted) & is_confirmed_by_text, _MATCH_SCORE),
            (is_reposted, _LIKELY_SCORE),
            (same_reference & same_amount & (party <= Level.OVERLAPPING), _LIKELY_SCORE),
            (is_same_day_repeat & (party <= Level.VARIANT), _LIKELY_SCORE),
            (same_reference & np.where(same_amount, same_date, party <= Level.VARIANT), _POSSIBLE_SCORE),
            (is_same_day_repeat & (serial != Level.DIFFERENT) & self.model.has_rare_coincidences, _POSSIBLE_SCORE),
            (is_same_day_repeat & (party == Level.OVERLAPPING) & (serial != Level.DIFFERENT), _POSSIBLE_SCORE),
        )
        scores = np.select([condition for condition, _ in rules], [float(score) for _, score in rules], 0.0)
        return scores, is_reversal | has_conflict | (serial == Level.DIFFERENT)

    def score_pairs(self, pairs: Pairs) -> Floats:
        return self._apply_rules(pairs)[0]

    def classify_pairs(self, pairs: Pairs) -> tuple[Floats, Ints]:
        scores = self.score_pairs(pairs)
        return scores, self.model.thresholds.classify_scores(scores)

    def compute_linkage(self, pairs: Pairs) -> Floats:
        """A conflict counts as -1, so that a row without a reference cannot join two rows with different ones."""
        scores, has_conflict = self._apply_rules(pairs)
        return np.where(has_conflict & (scores < self.model.thresholds.match), -1.0, scores)

    def compute_evidence(self, pairs: Pairs) -> pl.DataFrame:
        tables, level_names = [EVIDENCE.to_frame()], pl.Series([level.name.lower() for level in Level])
        for name, role in self.model.roles.items():
            agreement, disagreement = MATCH_WEIGHTS[role]
            levels, values = (
                self._compare_field(name, pairs),
                self.standardized[name].str.replace("@", " ").str.strip_chars(),
            )
            evidence = {
                "pair": np.arange(len(pairs)),
                "field": pl.repeat(name, len(pairs), eager=True),
                "left": values.gather(pairs.left),
                "right": values.gather(pairs.right),
                "comparison": level_names.gather(levels),
                "contribution": np.array([0, agreement, 0.75 * agreement, disagreement / 4, disagreement])[levels],
            }
            tables.append(pl.DataFrame(evidence).match_to_schema(EVIDENCE, missing_columns="insert"))
        return pl.concat(tables).sort("pair", maintain_order=True)


def _sort_day_and_month(date: pl.Expr) -> pl.Expr:
    """Return a value that both readings of a date such as 01/03/2025 share."""
    iso_date = date.str.replace(_AMBIGUOUS_DATE_PATTERN, "${3}-${1}-${2}")
    swapped_date = iso_date.str.replace("^([0-9]{4})-(0[1-9]|1[0-2])-(0[1-9]|1[0-2])$", "${1}-${3}-${2}")
    return pl.min_horizontal(iso_date, swapped_date)


def _is_agreement(levels: Ints) -> Bools:
    return np.isin(levels, (Level.EQUAL, Level.VARIANT))


def _build_key(seed: int, name: str, components: pl.DataFrame) -> BlockingKey:
    positions = np.flatnonzero(components.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy())
    return BlockingKey(name, positions, components[positions].hash_rows(seed=seed).to_numpy())
