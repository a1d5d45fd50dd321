"""Cached loaders for the word lists in `words/`."""

from functools import cache
from importlib.resources import files


@cache
def load_lines(list_name: str) -> tuple[list[str], ...]:
    text = files("linkr_dagster.standardize").joinpath("words", f"{list_name}.txt").read_text(encoding="utf-8")
    return tuple(line.split() for line in text.splitlines() if line and not line.startswith("#"))


@cache
def load_words(list_name: str) -> list[str]:
    return [word for line in load_lines(list_name) for word in line]


@cache
def load_canonical_forms(list_name: str) -> dict[str, str]:
    """Map each word of the list to the first word of its line."""
    return {word: line[0] for line in load_lines(list_name) for word in line}


def build_word_pattern(list_name: str) -> str:
    """Return a regex that matches any word of the list."""
    return f"(?:{'|'.join(load_words(list_name))})"


@cache
def load_nickname_pairs() -> tuple[tuple[str, str], ...]:
    """Return (formal given name, nickname) pairs."""
    import nicknames

    return tuple((formal_name, nickname) for formal_name, _, nickname in nicknames.name_triplets())
