"""Flag columns: recognition by their values, and the polarity that their headers state."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import polars as pl

from linkr_dagster.standardize.header_phrases import replace_phrases
from linkr_dagster.standardize.inference import infer_header_type, normalize_header
from linkr_dagster.standardize.values import fold_latin
from linkr_dagster.standardize.wordlists import load_canonical_forms, load_lines

# What a true value does: an opt-out or a deletion restricts the use of a record, and a consent permits it.
type Polarity = Literal["restriction", "permission"]

_CHECK_MARKS = ("x", "✓", "✔")
_MIN_BOOLEAN_SHARE = 0.9
_FILLER = "filler:-"
_NEGATION = "negation:-"
# F, NO, ON and 1 are also a sex, a country, a region and a count.
_TYPES_WITH_BOOLEAN_CODES = {"sex", "country", "region", "middle_name", "number", "street_number", "unit"}


@dataclass(frozen=True)
class FlagDefinition:
    """Flags with equal definitions state the same fact. `polarity` is None if the header does not determine it."""

    polarity: Polarity | None
    subject: tuple[str, ...]


def parse_flags(values: pl.Series) -> pl.Series:
    """Convert text to booleans. A check mark is true; a null or an unrecognized value gives null."""
    truth_values = {word: truth == "true" for word, truth in load_canonical_forms("booleans").items()}
    truth_values |= dict.fromkeys(_CHECK_MARKS, True)
    return fold_latin(values).replace_strict(truth_values, default=None, return_dtype=pl.Boolean)


def is_flag_column(values: pl.Series) -> bool:
    """Test whether the non-null values are booleans. The series' name decides only if one truth value is absent."""
    flags = parse_flags(values.drop_nulls())
    if flags.is_empty() or flags.count() < _MIN_BOOLEAN_SHARE * len(flags):
        return False
    return flags.drop_nulls().n_unique() == 2 or infer_header_type(values.name) not in _TYPES_WITH_BOOLEAN_CODES


@cache
def _load_header_terms() -> dict[str, str]:
    """Map each term to `role:concept`."""
    return {
        spelling: f"{role}:{concept}"
        for role, concept, *terms in load_lines("flag_headers")
        for term in terms
        for spelling in (term, term.replace("_", ""))
    }


def parse_flag_header(header: str) -> FlagDefinition:
    """`HasOptedOutOfEmail` and `Do Not Email` give one definition, and `Accepts Email` its opposite."""
    words = normalize_header(header).split("_")
    terms = [term for term in replace_phrases(words, _load_header_terms()) if term != _FILLER]
    negation_count = terms.count(_NEGATION)
    statements = {term for term in terms if term.startswith(("restriction:", "permission:"))}
    subject = set(terms) - statements - {_NEGATION}
    has_channel = any(term.startswith("channel:") for term in subject)
    if not statements and negation_count and has_channel:
        statements = {"permission:consent"}
    if len(statements) != 1 or negation_count > 1:
        # Synonyms are not enough here: one system's `Contact` may mean the opposite of another's `Marketing`.
        content_words = [word for word in words if _load_header_terms().get(word) != _FILLER]
        return FlagDefinition(None, tuple(content_words or words))
    role, concept = statements.pop().split(":")
    is_restriction = (role == "restriction") != bool(negation_count)
    subject = (subject - {"channel:any"}) | {concept}
    return FlagDefinition("restriction" if is_restriction else "permission", tuple(sorted(subject)))
