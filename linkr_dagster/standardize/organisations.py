"""Standardization of organisation names, web domains and tax ids.

All functions but `transliterate_legal_forms` take text from `fold_to_ascii`.
"""

from functools import cache

import polars as pl

from linkr_dagster.standardize.values import rewrite_matching, standardize_words
from linkr_dagster.standardize.wordlists import build_word_pattern, load_canonical_forms, load_lines, load_words

# The legal forms of scripts that have no spaces between words, before or after the name.
_CJK_LEGAL_FORM = (
    "株式会社|有限会社|合同会社|股份有限公司|有限责任公司|有限公司|주식회사|유한회사|[(（][株有주][)）]|[㈱㈲㈜]"
)
_UNSPECIFIC_FORM = "any"
_MAX_DOTTED_LENGTH = 4


@cache
def _load_legal_forms() -> dict[str, str]:
    """Map each entry of `legal_forms.txt`, with its `?` and `<` flags, to its kind."""
    return {entry: kind for kind, *entries in load_lines("legal_forms") for entry in entries}


@cache
def _build_legal_form_pattern(*, unambiguous_only: bool = False, leading_only: bool = False) -> str:
    """Return a regex for legal forms. Short forms also match with a period after each letter."""
    forms = (
        entry.rstrip("?<")
        for entry in _load_legal_forms()
        if not (unambiguous_only and "?" in entry) and (not leading_only or "<" in entry)
    )
    patterns = (
        "[. ]{0,2}".join(form) if len(form) <= _MAX_DOTTED_LENGTH and "_" not in form else form.replace("_", "[./ ]+")
        for form in forms
    )
    return f"(?:{'|'.join(sorted(patterns, key=len, reverse=True))})"


@cache
def _build_remark_pattern(*kinds: str) -> str:
    patterns = (pattern for kind, *line in load_lines("organisation_remarks") if kind in kinds for pattern in line)
    return f"(?:{'|'.join(patterns).replace('_', ' ')})"


def has_legal_form(text: pl.Series) -> pl.Series:
    any_form, unambiguous_form = _build_legal_form_pattern(), _build_legal_form_pattern(unambiguous_only=True)
    return text.str.contains(
        f"[ ,]{any_form}[.,]*$|[ ,]{unambiguous_form}[.]?,|^{build_word_pattern('leading_legal_forms')} "
    )


def transliterate_legal_forms(raw_values: pl.Series) -> pl.Series:
    """Replace a Chinese, Japanese or Korean legal form with a trailing `ltd`. Call before folding."""
    return rewrite_matching(
        raw_values, _CJK_LEGAL_FORM, lambda matched: matched.str.replace_all(_CJK_LEGAL_FORM, "") + " ltd"
    )


def starts_with_alias(text: pl.Series) -> pl.Series:
    return text.str.contains(rf"^\(?{_build_remark_pattern('alias')}[ .:]")


def remove_remarks(text: pl.Series) -> pl.Series:
    """Remove statuses (`do not use`), references (`see 100548`) and addressees. A name that is only one is retained."""
    status, marked = _build_remark_pattern("status"), _build_remark_pattern("marked")
    # ASCII word boundaries keep the search in the regex engine's fast path.
    pattern = "|".join(
        [
            rf"(?-u:\b){_build_remark_pattern('reference')}[ :]+(?:[a-z]+[ .]+)?#?[a-z-]{{0,4}}[0-9]{{3}}.*$",
            rf"[(\[] *{_build_remark_pattern('reference', 'status')} [^)\]]*[)\]]",
            rf"[ ,(]{_build_remark_pattern('addressee')}(?:[ .:].*)?$",
            rf"(?-u:\b){status}(?:(?-u:\b)|_)|^z{{3,}}",
            rf"[(\[*] *{marked} *[)\]*]| - *{marked}$|^{marked} *[-:_] ",
        ]
    )

    def remove_matches(matched: pl.Series) -> pl.Series:
        stripped = matched.str.replace_all(pattern, " ").str.replace_all(r"[(\[][ -]*[)\]]", " ")
        stripped = stripped.str.strip_chars(" -*!#:,_/")
        return stripped.zip_with(stripped != "", matched)

    return rewrite_matching(text, pattern, remove_matches)


def split_alias(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split `Brae Ltd t/a Tarn Coffee` into the name and the alias, which is null for most names."""
    marker = rf"[ ,(]+{_build_remark_pattern('alias')}[ .:]+"
    indices = text.str.contains(marker).arg_true()
    matched = text.gather(indices)
    return (
        text.clone().scatter(indices, matched.str.replace(f"{marker}.*$", "")),
        text.clear(len(text)).scatter(indices, matched.str.extract(f"{marker}(.+)$")),
    )


def standardize_organisation_name(text: pl.Series) -> pl.Series:
    """Return the name's core, as `split_legal_form` does, without remarks."""
    return split_legal_form(remove_remarks(text))[0]


def split_legal_form(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the name's core, with initials and abbreviations normalized, and the kind of its legal form.

    The core omits any registered location after the legal form.
    """
    unambiguous_form = _build_legal_form_pattern(unambiguous_only=True)
    normalized = standardize_words(
        rewrite_matching(
            text,
            r"[,(\[]",
            lambda matched: matched.str.replace(rf"([ ,]{unambiguous_form})[. ]*[,(\[].*$", "${1}").str.replace(
                rf"^({unambiguous_form}[. ]+[^,]+),.*$", "${1}"
            ),
        )
    )
    without_suffix = normalized.str.replace(f"(?: (?:and |und |et |y )?{_build_legal_form_pattern()})+$", "")
    core = without_suffix.str.replace(f"^{_build_legal_form_pattern(leading_only=True)} ", "")
    affixes = normalized.str.strip_prefix(without_suffix) + " " + without_suffix.str.strip_suffix(core)
    distinct_affixes = affixes.drop_nulls().unique()
    kinds = affixes.replace_strict(
        distinct_affixes, _classify_legal_forms(distinct_affixes), default=None, return_dtype=pl.String
    )
    # I B M and IBM are one word, as are `store 0012` and `12`.
    core = rewrite_matching(core, "(?:^| )[a-z] [a-z](?: |$)", _join_initials)
    core = rewrite_matching(
        core,
        " [0-9]",
        lambda matched: matched.str.replace_all(f"(?: {_build_remark_pattern('outlet')})* 0*([0-9])", " ${1}"),
    )
    padded = " " + core.str.replace_all(" ", "  ", literal=True) + " "
    discriminative = padded.str.replace_many(_load_replacements()).str.replace_all("  +", " ").str.strip_chars()
    return discriminative.zip_with(discriminative != "", normalized), kinds


def _classify_legal_forms(affixes: pl.Series) -> pl.Series:
    """Return the kind of the first specific legal form in each value."""
    kinds = {entry.rstrip("?<").replace("_", ""): kind for entry, kind in _load_legal_forms().items()}
    specific_kinds = {form: kind for form, kind in kinds.items() if kind != _UNSPECIFIC_FORM}
    forms = affixes.str.extract_all(rf"\b{_build_legal_form_pattern()}\b")
    form_kinds = pl.element().str.replace_all(" ", "").replace_strict(specific_kinds, default=None)
    return forms.list.eval(form_kinds).list.drop_nulls().list.first()


def _join_initials(text: pl.Series) -> pl.Series:
    delimited = text.str.replace_all(r"\b([a-z])\b", "<${1}>")
    return delimited.str.replace_many(["> <", "<", ">"], ["", "", ""], leftmost=True)


@cache
def _load_replacements() -> dict[str, str]:
    unambiguous_forms = (entry.rstrip("<") for entry in _load_legal_forms() if "?" not in entry and "_" not in entry)
    replacements = dict.fromkeys([*load_words("organisation_stop_words"), *unambiguous_forms], "")
    replacements |= load_canonical_forms("organisation_abbreviations")
    return {f" {word} ": f" {preferred} " for word, preferred in replacements.items()}


def standardize_web_domain(text: pl.Series) -> pl.Series:
    """Extract the host of a URL or email address, without `www`. A public email host gives null."""
    host = text.str.extract(r"^(?:[a-z]+://)?(?:[^/@]*@)?(?:www[0-9]?\.)?([a-z0-9-]+(?:\.[a-z0-9-]+)+)")
    return host.set(
        host.str.contains(rf"^{build_word_pattern('mail_hosts')}(?:\.[a-z]{{2,7}}){{1,2}}$").fill_null(False), None
    )


def standardize_tax_id(text: pl.Series) -> pl.Series:
    """Remove separators, the country prefix, which is optional in a VAT number, and zeros that spreadsheets drop."""
    code = text.str.replace_all(r"\.0$|[^a-z0-9]+", "")
    return rewrite_matching(
        code,
        "^[a-z]{2}",
        lambda matched: matched.str.replace("^(?:vat|ein|tin)?(?:[a-z]{2})?([a-z]?[0-9]{7}.*)$", "${1}"),
    ).str.strip_chars_start("0")
