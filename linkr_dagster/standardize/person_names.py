"""Personal names in their standard form: given names first, then the family name, then any generational suffix.

What a name states besides follows as annotations, each in square brackets: the sex that a title implies (`[m]`), the
second given name of a couple (`[&rose]`), and Han or Hangul, which transliteration would conflate (`[李丽]`).
"""

from collections.abc import Callable

import polars as pl

from linkr_dagster.standardize.values import (
    fold_to_ascii,
    move_family_name_last,
    normalize_full_name,
    rewrite_matching,
    standardize_name,
    standardize_words,
)
from linkr_dagster.standardize.wordlists import build_word_pattern, load_canonical_forms

SEX_ANNOTATION, PARTNER_ANNOTATION, HAN_ANNOTATION = r"\[([mf])\]", r"\[&([a-z]*)\]", r"\[([\p{Han}\p{Hangul}]+)\]"
# Matches a transliterated East Slavic patronymic.
PATRONYMIC = "[a-z']+(?:vich|vych|vna|ichna|ich)"
_CONJUNCTION = r"(?: ?[&+] ?| (?:and|und|et|en) )"


def standardize_given_name(raw_values: pl.Series) -> pl.Series:
    return _standardize_and_annotate(raw_values, raw_values, lambda text: standardize_name(_join_hyphenated(text)))


def standardize_family_name(raw_values: pl.Series) -> pl.Series:
    def standardize_text(text: pl.Series) -> pl.Series:
        return standardize_name(rewrite_matching(text, ",", _strip_credentials))

    return _annotate(standardize_text(_fold_name(raw_values)), _extract_han(raw_values))


def standardize_full_name(raw_values: pl.Series, family_name_first: bool = False) -> pl.Series:
    """With `family_name_first`, a value without a comma is rotated, unless its second word is a patronymic."""

    def standardize_text(text: pl.Series) -> pl.Series:
        text = rewrite_matching(text, ",", _strip_full_name_credentials)
        text = _join_hyphenated(text).str.replace_all(r"\bsaint\b", "st")
        rotatable = "(?:[a-z][. ]+)+[a-z][.]?" + ("|[^,]+" if family_name_first else "")
        rotated = text.str.replace(
            rf"^((?:{build_word_pattern('name_particles')} )*[a-z']{{2,}}) ({rotatable})$", "${1}, ${2}"
        )
        is_in_order = text.str.contains(rf"^[a-z']+ {PATRONYMIC} [a-z']+$|^{build_word_pattern('titles')}\b").fill_null(
            True
        )
        return normalize_full_name(text.zip_with(is_in_order, rotated))

    # "DUPONT Marie": capitals mark the family name.
    ordered = raw_values.str.replace(r"^\s*(\p{Lu}[\p{Lu}' -]+\p{Lu}{2}) (\p{Lu}\p{Ll}[^,]*)$", "${1}, ${2}")
    if family_name_first:
        # `move_family_name_last` has put Han and Hangul names in order, and the comma keeps them so.
        ordered = ordered.str.replace(r"^\s*([\p{Han}\p{Hangul}])([\p{Han}\p{Hangul}]{1,3})\s*$", "${1}, ${2}")
    return _standardize_and_annotate(raw_values, move_family_name_last(ordered), standardize_text)


def infer_sex_from_title(text: pl.Series) -> pl.Series:
    """Return `m` or `f` where folded `text` starts with one gendered title, and null for a couple's two."""
    title = text.str.extract(r"^([a-z]{2,})\b").replace_strict(load_canonical_forms("gendered_titles"), default=None)
    return title.cast(pl.String).set(text.str.contains(f"{_CONJUNCTION}|/").fill_null(False), None)


def _standardize_and_annotate(
    raw_values: pl.Series, ordered: pl.Series, standardize_text: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    def standardize_compound(text: pl.Series) -> pl.Series:
        individual, partner = _split_couples(text)
        return _annotate(standardize_text(individual), infer_sex_from_title(text), "&" + partner)

    names = rewrite_matching(_fold_name(ordered), "[^a-z]", standardize_compound)
    return _annotate(names, _extract_han(raw_values))


def _split_couples(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each name with only the alphabetically first partner, and the other's given name, which may be empty."""
    title = rf"{build_word_pattern('titles')}\b[. ]*"
    if not text.str.contains(_CONJUNCTION).any():
        return text, pl.Series([None] * len(text), dtype=pl.String)
    pattern = (
        rf"^(?<family>[^,]+, *)?(?:{title})?(?<first>[a-z]*)\.?(?: [a-z]+)??"
        rf"{_CONJUNCTION}(?:{title})?(?<second>[a-z]+)(?<rest>.*)$"
    )
    first, second = pl.col("first"), pl.col("second")
    parts = text.str.extract_groups(pattern).struct.unnest()
    is_organisation = text.str.contains(rf"\b(?:{build_word_pattern('organisation_words')}|sons?|co)\b")
    couples = parts.select(
        individual=pl.concat_str(
            pl.col("family").fill_null(""),
            pl.when(first == "").then(second).otherwise(pl.min_horizontal(first, second)),
            "rest",
        ),
        partner=pl.when(first == "").then(first).otherwise(pl.max_horizontal(first, second)),
    ).select(pl.when(~is_organisation).then(pl.all()))
    return couples["individual"].fill_null(text), couples["partner"]


def _join_hyphenated(text: pl.Series) -> pl.Series:
    """Jean-Luc is one given name. As two, its parts would count as independent evidence."""
    return rewrite_matching(text, "-", lambda hyphenated: hyphenated.str.replace_all(r"\b-\b", ""))


def _strip_credentials(text: pl.Series) -> pl.Series:
    """Remove what follows a comma at the end of a name, such as `, RN, BSN` and `, P.E.`."""
    credential = rf"(?:{build_word_pattern('honours')}|(?:[a-z]\.){{2,}}|trustee|executor|deceased)"
    return text.str.replace(rf"(?:, *{credential}\.?)+$", "")


def _strip_full_name_credentials(text: pl.Series) -> pl.Series:
    """In `van Dijk, J.P.` only a family name precedes the comma, so what follows it is given names."""
    stripped = _strip_credentials(text)
    is_family_name = stripped.str.contains(rf"^(?:{build_word_pattern('name_particles')} )*[^ ,]+$")
    return text.zip_with(is_family_name, stripped)


def _fold_name(raw_values: pl.Series) -> pl.Series:
    """An email address in a name column is no name, and an HTML tag is no part of one."""

    def strip_markup(text: pl.Series) -> pl.Series:
        text = text.str.replace_all("<[^>]*>|&nbsp;", " ").str.strip_chars()
        return text.set(text.str.contains("@", literal=True), None)

    return rewrite_matching(fold_to_ascii(raw_values), "[@<&]", strip_markup)


def _extract_han(raw_values: pl.Series) -> pl.Series | None:
    if (raw_values.str.len_bytes() == raw_values.str.len_chars()).all():
        return None
    characters = raw_values.str.replace_all(r"[^\p{Han}\p{Hangul}]+", "")
    return characters.set(characters == "", None)


def _annotate(names: pl.Series, *annotations: pl.Series | None) -> pl.Series:
    names = names.set(names == "", None)
    for annotation in annotations:
        if annotation is not None and annotation.count():
            names = (names + " [" + annotation + "]").fill_null(names)
    return names


def standardize_salutation(raw_values: pl.Series) -> pl.Series:
    text = fold_to_ascii(raw_values)
    return _annotate(standardize_words(text), infer_sex_from_title(text))
