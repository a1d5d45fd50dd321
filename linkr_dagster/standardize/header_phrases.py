"""Dictionary look-up of multi-word phrases in a tokenized header."""

from collections.abc import Mapping, Sequence

_MAX_PHRASE_LENGTH = 3


def replace_phrases(words: Sequence[str], replacements: Mapping[str, str]) -> list[str]:
    """Replace phrases from left to right, longest first. The keys of `replacements` join their words with `_`."""
    terms, start = [], 0
    while start < len(words):
        ends = range(min(start + _MAX_PHRASE_LENGTH, len(words)), start, -1)
        end = next((end for end in ends if "_".join(words[start:end]) in replacements), start + 1)
        phrase = "_".join(words[start:end])
        terms.append(replacements.get(phrase, phrase))
        start = end
    return terms
