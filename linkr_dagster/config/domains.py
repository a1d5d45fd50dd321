"""User-defined domains and dictionaries."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from linkr_dagster.config.base import Settings, StringList


def _validate_regex(pattern: str) -> str:
    import polars as pl

    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        reason = re.search(r"^error: (.*)$", str(error), re.MULTILINE)
        raise ValueError(f"not a valid regular expression: {reason[1] if reason else pattern}") from None
    return pattern


class Dictionary(Settings):
    stop_words: StringList = Field((), description="Whole words to drop.")
    synonyms: dict[str, StringList] = Field({}, description="For each preferred word or phrase, its other spellings.")


class DomainConfig(Dictionary):
    """The steps apply in this order: base, replace, patterns, ignore, stop words, synonyms."""

    description: str = Field("", description="What it is for, in your own words.")
    base: StringList = Field((), description="Domains to apply first.")
    replace: dict[str, str] = Field({}, description="Literal text, and what replaces it.")
    patterns: dict[Annotated[str, AfterValidator(_validate_regex)], str] = Field(
        {}, description="Regular expressions, and what replaces each match."
    )
    ignore: str = Field("", description="Characters to remove.")
    dictionaries: StringList = Field((), description="Dictionaries whose stop words and synonyms apply too.")
