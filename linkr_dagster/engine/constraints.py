"""A matcher's `must_match`, `non_repeat` and protection constraints, as integer codes and as explanations."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Ints
from linkr_dagster.clustering.constraints import Constraints
from linkr_dagster.config.domains import DomainConfig
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.rules import Agreement, MustMatch
from linkr_dagster.config.schemas import KEY, SOURCE
from linkr_dagster.engine.decisions import DecisionConstraints
from linkr_dagster.engine.fitting import FittedMatcher
from linkr_dagster.engine.name_checks import require_fields
from linkr_dagster.engine.protection import find_protected_records
from linkr_dagster.survivorship.values import REAL, classify_values

# The reserved prefix prevents a collision with a user's domain.
_SYNONYMS = "linkr:synonyms"


@dataclass(frozen=True)
class _EncodedField:
    field: str
    codes: Ints


def find_constraints(
    fitted: FittedMatcher, records: pl.DataFrame, decision_constraints: DecisionConstraints, protected: Bools | None
) -> Constraints:
    non_repeat = [encoded.codes for encoded in _encode_non_repeat(fitted, records)]
    if protected is not None:
        non_repeat.append(protected.astype(np.int32) - 1)
    must_match = [encoded.codes for encoded in _encode_must_match(fitted, records)]
    return Constraints(
        decision_constraints.get_unit_pairs(), decision_constraints.get_cannot_link_pairs(), non_repeat, must_match
    )


def explain_violated_constraints(fitted: FittedMatcher, records: pl.DataFrame) -> list[str]:
    """Return one sentence for each constraint that prevents `records` from forming one entity."""

    def format_records(indices: Ints) -> str:
        return " and ".join(f"{source}:{key}" for source, key in records[indices][[SOURCE, KEY]].iter_rows())

    reasons = []
    protected = find_protected_records(fitted.resolved_config, records)
    if protected is not None and protected.sum() > 1:
        reasons.append(f"{format_records(np.flatnonzero(protected))} are protected, and protected records never merge.")
    for encoded in _encode_must_match(fitted, records):
        codes, first_indices = np.unique(encoded.codes, return_index=True)
        if len(record_indices := np.sort(first_indices[codes >= 0])) > 1:
            values = " and ".join(map(repr, records[encoded.field].gather(record_indices)))
            reasons.append(f"{encoded.field} must match, but {format_records(record_indices)} hold {values}.")
    for encoded in _encode_non_repeat(fitted, records):
        for code in np.flatnonzero(np.bincount(encoded.codes[encoded.codes >= 0]) > 1):
            record_indices = np.flatnonzero(encoded.codes == code)
            references, value = format_records(record_indices), records[encoded.field][int(record_indices[0])]
            reasons.append(
                f"{references} come from {value}, and an entity holds at most one record of that source."
                if encoded.field == SOURCE
                else f"{encoded.field} may not repeat in an entity, but {references} hold {value!r}."
            )
    return reasons


def _encode_must_match(fitted: FittedMatcher, records: pl.DataFrame) -> list[_EncodedField]:
    return [_encode_field(fitted, records, entry) for entry in _collect_must_match(fitted.resolved_config.matcher)]


def _encode_non_repeat(fitted: FittedMatcher, records: pl.DataFrame) -> list[_EncodedField]:
    resolved_config, configured = fitted.resolved_config, _collect_non_repeat(fitted.resolved_config.matcher)
    fields = [entry for entry in configured if entry.field != "source" or "source" in resolved_config.columns]
    encoded_fields = [_encode_field(fitted, records, entry) for entry in fields]
    if sources := resolved_config.duplicate_free if fields == configured else list(resolved_config.sources):
        codes = {name: code for code, name in enumerate(sources)}
        encoded_fields.append(
            _EncodedField(SOURCE, records[SOURCE].replace_strict(codes, default=-1, return_dtype=pl.Int32).to_numpy())
        )
    return encoded_fields


def _collect_must_match(matcher: MatcherConfig) -> list[MustMatch]:
    entries = [MustMatch(field=entry) if isinstance(entry, str) else entry for entry in matcher.must_match]
    for field in (field for rule in matcher.rules for field in rule.fields if field.must_match):
        agreement = field.must_match if isinstance(field.must_match, Agreement) else Agreement()
        entries.append(
            MustMatch(field=field.field, **agreement.model_dump() | {"domain": (*field.domain, *agreement.domain)})
        )
    return list(dict.fromkeys(entries))


def _collect_non_repeat(matcher: MatcherConfig) -> list[MustMatch]:
    """Return each `non_repeat` field with the normalization under which its values are compared."""
    fields = (field for rule in matcher.rules for field in rule.fields if field.non_repeat)
    entries = [MustMatch(field=name) for name in matcher.non_repeat]
    return list(dict.fromkeys([*entries, *(MustMatch(field=field.field, domain=field.domain) for field in fields)]))


def _encode_field(fitted: FittedMatcher, records: pl.DataFrame, agreement: MustMatch) -> _EncodedField:
    """Assign equal codes to values that agree, and -1 to nulls and placeholders."""
    require_fields(fitted.resolved_config, [agreement.field])
    is_real = classify_values(records, [agreement.field], fitted.placeholders)[0] == REAL
    values = _normalize_values(
        fitted.resolved_config.matcher, records[agreement.field].filter(is_real).alias("value"), agreement
    )
    codes = np.full(len(records), -1, np.int32)
    codes[is_real] = values.replace("", None).rank("dense").cast(pl.Int32).fill_null(0).to_numpy() - 1
    return _EncodedField(agreement.field, codes)


def _normalize_values(matcher: MatcherConfig, values: pl.Series, agreement: MustMatch) -> pl.Series:
    domain_names, domains = [*matcher.standardize.get(agreement.field, ()), *agreement.domain], dict(matcher.domains)
    if agreement.dictionaries:
        domains[_SYNONYMS] = DomainConfig(
            base=() if agreement.domain else ("text",), dictionaries=agreement.dictionaries
        )
        domain_names.append(_SYNONYMS)
    if domain_names:
        from linkr_dagster.standardize.domains import apply_domains

        values = apply_domains(values, domain_names, domains, matcher.dictionaries)
    normalized = values if agreement.domain else values.str.normalize("NFKC").str.to_lowercase()
    normalized = normalized if agreement.domain else normalized.str.replace_all(r"[^\p{L}\p{M}\p{N}]", "")
    if not agreement.phonetic:
        return normalized
    from linkr_dagster.comparators.phonetics import encode_phonetic

    # Digits have no phonetic code, so they must be equal, as must values for which the encoder returns none.
    phonetic_keys = encode_phonetic(values, agreement.phonetic).replace("", None)
    return (phonetic_keys + " " + values.str.replace_all(r"\D", "")).fill_null(normalized)
