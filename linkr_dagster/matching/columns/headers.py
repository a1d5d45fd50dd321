"""What a header says about its column: the attribute, and whose or which one it is."""

import re
from dataclasses import dataclass
from functools import cache

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize.header_phrases import replace_phrases
from linkr_dagster.standardize.inference import infer_header_type, normalize_header
from linkr_dagster.standardize.wordlists import load_canonical_forms, load_lines

# Two columns can share one of these semantic types and still be unrelated.
GENERIC_TYPES: frozenset[SemanticType | None] = frozenset(
    {"date", "number", "category", "text", "identity_number", "bank", "ignore", None}
)
# These complete the name of an attribute, as in `Email Address` and `Country Code`.
_ATTRIBUTE_TERMS = {"id", "address", "full", "initial", "electronic"}
_UNIT_SYMBOLS = str.maketrans({"%": " percent ", "$": " usd ", "€": " eur ", "£": " gbp ", "¥": " jpy "})
_STOP_WORD = "-"


@dataclass(frozen=True)
class Header:
    # Without letter case and punctuation.
    normalized_name: str
    # The column's number, if the file has no header row.
    position: int | None
    # With synonyms normalized and without stop words.
    terms: frozenset[str]
    # None unless the header names a type outside `GENERIC_TYPES`.
    semantic_type: SemanticType | None
    strong_qualifiers: frozenset[str]
    weak_qualifiers: frozenset[str]

    def is_compatible_with(self, other: Header) -> bool:
        """Test whether both headers can describe the same party and the same one of its addresses or numbers."""
        return self.strong_qualifiers == other.strong_qualifiers and (
            self.weak_qualifiers <= other.weak_qualifiers or other.weak_qualifiers <= self.weak_qualifiers
        )


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.translate(_UNIT_SYMBOLS).casefold()) or name


def parse_header(name: str) -> Header:
    if positional := re.fullmatch(r"column_([0-9]+)", name):
        return Header(normalize_name(name), int(positional[1]), frozenset(), None, frozenset(), frozenset())
    tokens = re.findall("[a-z]+|[0-9]+", normalize_header(name.translate(_UNIT_SYMBOLS)))
    words = [token.lstrip("0") or "0" for token in tokens]
    terms = _normalize_terms(words) or frozenset(words)
    semantic_type = infer_header_type("_".join(word for word in words if not word.isdigit()))
    semantic_type = None if semantic_type in GENERIC_TYPES else semantic_type
    qualifiers = {word: qualifier for word in words if (qualifier := _find_qualifier(word))}
    strong = {qualifier for strength, qualifier in qualifiers.values() if strength == "strong"}
    weak = {qualifier for strength, qualifier in qualifiers.values() if strength == "weak"}
    strong |= {term for term in _normalize_terms(words) if term.isdigit()}
    if semantic_type:
        # No list has every party in every language, so an unexplained word beside the attribute is a qualifier too.
        unexplained = [word for word in _remove_type_words(words, semantic_type) if word not in qualifiers]
        strong |= {term for term in _normalize_terms(unexplained) - _ATTRIBUTE_TERMS if len(term) > 1}
    if semantic_type == "birth_date":
        strong.discard("birth")
    if terms == {"company"}:
        # The company is the attribute here, not the owner of one.
        strong.clear()
    return Header(normalize_name(name), None, terms, semantic_type, frozenset(strong), frozenset(weak))


def _normalize_terms(words: list[str]) -> frozenset[str]:
    synonyms = load_canonical_forms("header_synonyms")
    # Phrases are listed in normalized words, so that `vat_id` also covers `VAT No`.
    words = [word if synonyms.get(word, _STOP_WORD) == _STOP_WORD else synonyms[word] for word in words]
    return frozenset(replace_phrases(words, synonyms)) - {_STOP_WORD}


@cache
def _load_qualifiers() -> dict[str, tuple[str, str]]:
    """Map each listed word to its strength and the first word of its line."""
    return {word: (strength, words[0]) for strength, *words in load_lines("header_qualifiers") for word in words}


def _find_qualifier(word: str) -> tuple[str, str] | None:
    qualifiers = _load_qualifiers()
    patterns = (word, *(f"{word[:length]}*" for length in range(len(word), 0, -1)))
    return next((qualifiers[pattern] for pattern in patterns if pattern in qualifiers), None)


def _remove_type_words(words: list[str], semantic_type: SemanticType) -> list[str]:
    """Remove each minimal run of words that names `semantic_type` by itself."""
    type_indexes: set[int] = set()
    for length in range(1, len(words) + 1):
        for start in range(len(words) - length + 1):
            indexes = range(start, start + length)
            if (
                type_indexes.isdisjoint(indexes)
                and infer_header_type("_".join(words[start:][:length])) == semantic_type
            ):
                type_indexes.update(indexes)
    return [word for index, word in enumerate(words) if index not in type_indexes]
