"""Excel number formats that pad an integer with zeros, such as `00000` and `000-00-0000`."""

import re
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|.')
_UPPER_BOUND = re.compile(r"\[<=(\d+)\]")
_PLACEHOLDERS = ("0", "#")
_UNQUOTED_LITERALS = "-+() "


def is_zero_padded(format_code: str) -> bool:
    return _parse_section(format_code.partition(";")[0]) is not None


def format_zero_padded(number: int, format_code: str) -> str:
    """Return the non-negative `number` as Excel displays it under `format_code`."""
    section, *other_sections = format_code.split(";")
    if (upper_bound := _UPPER_BOUND.match(section)) and number > int(upper_bound[1]) and other_sections:
        section = other_sections[0]
    tokens = _parse_section(section)
    if tokens is None:
        return str(number)
    indices = [index for index, token in enumerate(tokens) if token in _PLACEHOLDERS]
    digits = str(number).zfill(len(indices))
    surplus_length = len(digits) - len(indices)
    texts = [token[1:] if token.startswith("\\") else token.strip('"') for token in tokens]
    for index, digit in zip(indices, digits[surplus_length:], strict=True):
        texts[index] = digit
    texts[indices[0]] = digits[: surplus_length + 1]
    return "".join(texts)


@lru_cache(maxsize=256)
def _parse_section(section: str) -> tuple[str, ...] | None:
    """Return the tokens of `section`, or None unless it has only literals and several placeholders, the first a 0."""
    tokens = tuple(token for token in _TOKEN.findall(section) if not token.startswith("["))
    placeholders = [token for token in tokens if token in _PLACEHOLDERS]
    has_other_codes = any(len(token) == 1 and token not in (*_PLACEHOLDERS, *_UNQUOTED_LITERALS) for token in tokens)
    return tokens if len(placeholders) > 1 and placeholders[0] == "0" and not has_other_codes else None
