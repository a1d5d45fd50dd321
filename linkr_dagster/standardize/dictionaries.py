"""User-defined stop words and synonyms, matched case-insensitively at word boundaries."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from linkr_dagster.config.domains import Dictionary

# Unicode noncharacters, reserved for internal use. They delimit each word, so a substring search matches only complete
# words.
_WORD_START, _WORD_END = "\ufdd0", "\ufdd1"


def collapse_whitespace(text: pl.Series) -> pl.Series:
    """Trim `text` and replace each run of whitespace with one space."""
    return text.str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars()


def apply_dictionaries(
    text: pl.Series, dictionaries: Sequence[Dictionary], normalizers: Sequence[Callable[[pl.Series], pl.Series]]
) -> pl.Series:
    """Remove stop words and replace each synonym with its preferred term.

    An entry matches in its raw form and as each of `normalizers` transforms it. The longest phrase takes precedence, so
    a stop word does not split a synonym, and a replacement is not replaced again. If two `dictionaries` conflict, the
    first takes precedence.
    """
    entries = [(word, "") for dictionary in dictionaries for word in dictionary.stop_words]
    entries += [
        (word, preferred)
        for dictionary in dictionaries
        for preferred, synonyms in dictionary.synonyms.items()
        for word in (*synonyms, preferred)
    ]
    raw_phrases = pl.Series([word for word, _ in entries], dtype=pl.String)
    replacements: dict[str, str] = {}
    for normalized in (raw_phrases, *(normalize(raw_phrases) for normalize in normalizers)):
        for case_variant in (
            normalized,
            normalized.str.to_lowercase(),
            normalized.str.to_uppercase(),
            normalized.str.to_titlecase(),
        ):
            for phrase, (_, replacement) in zip(_delimit_words(case_variant), entries, strict=True):
                if phrase:
                    replacements.setdefault(phrase, replacement)
    return _replace_phrases(
        text, replacements | {f"{phrase}.": "" for phrase, replacement in replacements.items() if not replacement}
    )


def _delimit_words(text: pl.Series) -> pl.Series:
    return collapse_whitespace(text).str.replace_all(r"[\p{L}\p{M}\p{N}]+", f"{_WORD_START}${{0}}{_WORD_END}")


def _replace_phrases(text: pl.Series, replacements: Mapping[str, str]) -> pl.Series:
    if not replacements:
        return text
    phrases = sorted(replacements, key=len, reverse=True)
    replaced = _delimit_words(text).str.replace_many(
        phrases, [replacements[phrase] for phrase in phrases], ascii_case_insensitive=True, leftmost=True
    )
    return collapse_whitespace(replaced.str.replace_many([_WORD_START, _WORD_END], [""]))
