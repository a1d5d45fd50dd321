"""One standardizer for each semantic type.

Each takes text from `fold_to_ascii` or `fold_latin`, in which every non-ASCII character is a word character, and
returns an empty string or null for an unusable value.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

import polars as pl

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.standardize.coordinates import standardize_coordinates, standardize_degrees
from linkr_dagster.standardize.dates import standardize_date
from linkr_dagster.standardize.phones import strip_international_prefix
from linkr_dagster.standardize.sampling import sample_values
from linkr_dagster.standardize.wordlists import build_word_pattern, load_canonical_forms, load_words

Standardizer = Callable[[pl.Series], pl.Series]

_SAMPLE_SIZE = 20_000
_PUNCTUATION = [chr(code) for code in range(128) if not chr(code).isalnum() and chr(code) != " "]
_NON_WORD_CHARACTER = "[[:ascii:]&&[^a-z0-9]]"
_NON_TEXT_CHARACTER = "[[:ascii:]&&[^a-z0-9 ]]"
_LATIN_LIKE = re.compile("LATIN|ORDINAL|MODIFIER LETTER|ROMAN NUMERAL")


def _translate_non_ascii(text: pl.Series, translate_character: Callable[[str], str]) -> pl.Series:
    """Apply `translate_character` to each non-ASCII character, then convert to lower case and trim."""
    is_non_ascii = text.str.len_bytes() != text.str.len_chars()
    if is_non_ascii.any():
        characters = [
            character for character in set(text.filter(is_non_ascii).str.join("").item()) if not character.isascii()
        ]
        text = text.str.replace_many(characters, [translate_character(character) for character in characters])
    return text.str.to_lowercase().str.strip_chars()


def _transliterate_character(character: str) -> str:
    from anyascii import anyascii

    return anyascii(character)


def _transliterate_latin_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "So":
        return " "
    is_retained = category.startswith(("L", "M", "Nl", "Cn")) and not _LATIN_LIKE.search(
        unicodedata.name(character, "")
    )
    return character if is_retained else _transliterate_character(character)


def fold_to_ascii(text: pl.Series) -> pl.Series:
    """Convert to trimmed lower-case ASCII: remove accents and transliterate other scripts."""
    return _translate_non_ascii(text, _transliterate_character)


def fold_latin(text: pl.Series) -> pl.Series:
    """Like `fold_to_ascii`, but retain the letters and combining marks of non-Latin scripts."""
    if (text.str.len_bytes() == text.str.len_chars()).all():
        return fold_to_ascii(text)
    composed = rewrite_matching(text, "[^[:ascii:]]", lambda matched: matched.str.normalize("NFC"))
    folded = _translate_non_ascii(composed, _transliterate_latin_character)
    return rewrite_matching(folded, r"\p{M}", lambda matched: matched.str.replace_all(r"(^|[[:ascii:]])\p{M}+", "${1}"))


def rewrite_matching(text: pl.Series, pattern: str, transform: Standardizer) -> pl.Series:
    """Apply `transform` only to the values that match `pattern`, because searching is much cheaper than rewriting."""
    indices = text.str.contains(pattern).arg_true()
    return text.clone().scatter(indices, transform(text.gather(indices))) if len(indices) else text


def standardize_words(text: pl.Series) -> pl.Series:
    """Retain letters and digits, with one space between words. An apostrophe is not a word boundary."""

    def strip_punctuation(matched: pl.Series) -> pl.Series:
        return (
            matched.str.replace_all("['`]", "")
            .str.replace_all(f"{_NON_WORD_CHARACTER}{{2,}}|{_NON_TEXT_CHARACTER}", " ")
            .str.strip_chars(" ")
        )

    return rewrite_matching(text.str.strip_chars_end(". "), f"{_NON_TEXT_CHARACTER}|  ", strip_punctuation)


def standardize_code(text: pl.Series) -> pl.Series:
    """Retain only letters and digits."""
    return rewrite_matching(
        text, _NON_WORD_CHARACTER, lambda matched: matched.str.replace_many([*_PUNCTUATION, " "], [""])
    )


def standardize_name(text: pl.Series) -> pl.Series:
    """Remove titles and honours, and abbreviate Junior and Senior. A one-word name is not changed."""

    def strip_titles(matched: pl.Series) -> pl.Series:
        stripped = matched.str.replace(f"^(?:{build_word_pattern('titles')} )+", "").str.replace(
            f"(?: {build_word_pattern('honours')})+$", ""
        )
        return stripped.str.replace(" (?:junior|jnr)$", " jr").str.replace(" (?:senior|snr)$", " sr")

    return rewrite_matching(standardize_words(text), " ", strip_titles)


def move_family_name_last(raw_values: pl.Series) -> pl.Series:
    """Reorder Chinese and Korean names, which start with the family name and have no separator. Call before folding."""
    if (raw_values.str.len_bytes() == raw_values.str.len_chars()).all():
        return raw_values
    return raw_values.str.replace(r"^\s*([\p{Han}\p{Hangul}])([\p{Han}\p{Hangul}]{1,3})\s*$", "${2} ${1}")


def normalize_full_name(text: pl.Series) -> pl.Series:
    """Put given names first and any generational suffix last: `Smith Jr., John` becomes `john smith jr`."""

    def reorder_at_comma(matched: pl.Series) -> pl.Series:
        stripped = matched.str.replace(f"(?:, *{build_word_pattern('honours')}[.]?)+$", "")
        joined = stripped.str.replace_all(rf", *({build_word_pattern('suffixes')})\b", " ${1}")
        return joined.str.replace("^([^,]+), *(.+)$", "${2} ${1}")

    inner_suffix_pattern = f" ({build_word_pattern('suffixes')}) (.+)$"
    normalized = standardize_name(rewrite_matching(text, ",", reorder_at_comma))
    return rewrite_matching(
        normalized,
        inner_suffix_pattern,
        lambda matched: standardize_name(matched.str.replace(inner_suffix_pattern, " ${2} ${1}")),
    )


def standardize_name_suffix(text: pl.Series) -> pl.Series:
    return standardize_code(text).replace_strict(load_canonical_forms("suffixes"), default=None, return_dtype=pl.String)


def standardize_sex(text: pl.Series) -> pl.Series:
    return standardize_code(text).replace({**load_canonical_forms("sexes"), "u": "", "unknown": ""})


def standardize_email(text: pl.Series) -> pl.Series:
    """Remove any display name and `mailto:` prefix."""
    return rewrite_matching(text, "[<: ]", lambda matched: matched.str.replace_all("^.*<|>.*$|^mailto:| ", ""))


def standardize_phone(text: pl.Series) -> pl.Series:
    """Return the last ten digits of the national significant number, without any prefix or extension."""
    stripped = rewrite_matching(
        text, "[a-z#]", lambda matched: matched.str.replace("([0-9])[ ,;(]*(?:x|ext|#).*$", "${1}")
    )
    digits = rewrite_matching(
        stripped.str.replace_many(list("()-. "), [""]), "[^0-9]", lambda matched: matched.str.replace_all("[^0-9+]", "")
    )
    national = rewrite_matching(digits, r"\+|^00[1-9]", strip_international_prefix)
    return rewrite_matching(national.str.tail(10), "^0+[1-9]", lambda matched: matched.str.strip_chars_start("0"))


@cache
def _load_abbreviations() -> dict[str, str]:
    abbreviations = load_canonical_forms("street_types") | load_canonical_forms("address_words")
    return {
        f" {long_form} ": f" {short_form} "
        for long_form, short_form in abbreviations.items()
        if long_form != short_form
    }


@cache
def _build_unabbreviated_pattern() -> str:
    return f" (?:{'|'.join(re.escape(word.strip()) for word in _load_abbreviations())}) "


def _abbreviate_words(text: pl.Series) -> pl.Series:
    padded = pl.concat_str(pl.lit(" "), pl.first(), pl.lit(" "))
    # Adjacent words share one padding space, so a single pass replaces only every second word of a sequence.
    first_pass = text.to_frame().select(padded.str.replace_many(_load_abbreviations())).to_series()
    remaining_indices = first_pass.str.contains(_build_unabbreviated_pattern()).arg_true()
    return first_pass.scatter(
        remaining_indices, first_pass.gather(remaining_indices).str.replace_many(_load_abbreviations())
    ).str.strip_chars(" ")


def standardize_locality(text: pl.Series) -> pl.Series:
    """Standardize as words, and abbreviate common address terms."""
    return _abbreviate_words(
        rewrite_matching(
            standardize_words(text), "strasse", lambda matched: matched.str.replace_all(r"strasse(\b|[0-9])", "str${1}")
        )
    )


def standardize_address(text: pl.Series) -> pl.Series:
    """Like `standardize_locality`, but split the suffix off Hauptstr., so that it equals Haupt-Straße."""
    suffix_pattern = r"str(?: |$|([0-9]))"
    return rewrite_matching(
        standardize_locality(text),
        suffix_pattern,
        lambda matched: standardize_words(matched.str.replace_all(suffix_pattern, " st ${1}")),
    )


@cache
def _build_legal_form_pattern() -> str:
    """Return a regex for trailing legal forms.

    Short forms also match with a space (once a period) after each letter.
    """
    forms = (
        " ?".join(form) if len(form) <= 4 else form.replace("_", " ") for form in load_words("trailing_legal_forms")
    )
    return f"(?:{'|'.join(forms)})"


def standardize_organisation(text: pl.Series) -> pl.Series:
    """Remove legal forms and a leading `the`, and replace & with `and`.

    A name that is only a legal form is retained.
    """
    normalized = standardize_words(text.str.replace_all("&", " and ", literal=True))
    trailing_pattern = f"(?: (?:and )?{_build_legal_form_pattern()})+$"
    return normalized.str.replace(trailing_pattern, "").str.replace(
        f"^(?:the|{build_word_pattern('leading_legal_forms')}) ", ""
    )


def standardize_street(text: pl.Series) -> pl.Series:
    """Like `standardize_locality`, but retain commas and line breaks as commas, which delimit address components."""
    multipart_indices = text.str.contains("[,\n]").arg_true()
    if not len(multipart_indices):
        return standardize_locality(text)
    marked = standardize_locality(text.gather(multipart_indices).str.replace_all("[,\n][,\\s]*", " 0comma0 "))
    return standardize_locality(text).scatter(
        multipart_indices, marked.str.replace_all(" ?0comma0", ",").str.strip_chars(", ")
    )


def standardize_unit(text: pl.Series) -> pl.Series:
    return standardize_code(standardize_locality(text).str.replace_all(r"\b(?:apt|no|number)\b", ""))


def standardize_postcode(text: pl.Series) -> pl.Series:
    """Remove separators, and truncate ZIP+4 to its first five digits."""
    return standardize_code(text.str.replace("^([0-9]{5})[- ]?[0-9]{4}$", "${1}"))


def standardize_number(text: pl.Series) -> pl.Series:
    """Remove the all-zero fraction that spreadsheets append."""
    return text.str.replace(r"\.0+$", "")


STANDARDIZERS: dict[SemanticType, Standardizer] = {
    "given_name": standardize_name,
    "middle_name": standardize_name,
    "family_name": standardize_name,
    "full_name": normalize_full_name,
    "name_suffix": standardize_name_suffix,
    "nickname": standardize_name,
    "former_family_name": standardize_name,
    "salutation": standardize_words,
    "organisation_name": standardize_organisation,
    "website": standardize_words,
    "birth_date": standardize_date,
    "birth_month": standardize_words,
    "birth_day": standardize_number,
    "birth_place": standardize_locality,
    "age": standardize_number,
    "age_date": standardize_date,
    "sex": standardize_sex,
    "email": standardize_email,
    "phone": standardize_phone,
    "identity_number": standardize_code,
    "account_number": standardize_code,
    "street_number": standardize_code,
    "street": standardize_street,
    "unit": standardize_unit,
    "city": standardize_locality,
    "region": standardize_words,
    "postcode": standardize_postcode,
    "country": standardize_words,
    "latitude": standardize_degrees,
    "longitude": standardize_degrees,
    "coordinates": standardize_coordinates,
    "bank": standardize_code,
    "date": standardize_date,
    "number": standardize_number,
    "category": standardize_words,
    "text": standardize_words,
    "context": standardize_words,
    "ignore": standardize_words,
}


def standardize_values(raw_values: pl.Series, standardizer: Standardizer) -> pl.Series:
    """Fold `raw_values` to ASCII and apply `standardizer`. An empty result becomes null."""
    result = standardizer(fold_to_ascii(raw_values)).rename(raw_values.name)
    return result.set(result == "", None)


def map_distinct(raw_values: pl.Series, transform: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply `transform` once per distinct value if enough values repeat to offset deduplication. Null stays null."""
    if len(raw_values) <= _SAMPLE_SIZE or sample_values(raw_values, _SAMPLE_SIZE).n_unique() > 0.85 * _SAMPLE_SIZE:
        return transform(raw_values)
    distinct_values = raw_values.unique(maintain_order=True).drop_nulls()
    transformed = transform(distinct_values)
    return raw_values.replace_strict(distinct_values, transformed, default=None, return_dtype=transformed.dtype)
