"""The `_x0020_` escapes of SQL/XML, for characters that are invalid in XML names or text."""

import re

# The attribute of an element whose text contains escapes. Other text is never unescaped.
ESCAPED_ATTRIBUTE = "linkr-escaped"
FORBIDDEN_CHARACTERS = [
    chr(code_point) for code_point in (*range(0x20), 0xFFFE, 0xFFFF) if chr(code_point) not in "\t\n\r"
]

_NAME_START_CHARACTERS = (
    "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u2070-\u218f\u2c00-\u2fef\u3001-\ud7ff"
    "\uf900-\ufdcf\ufdf0-\ufffd"
)
_INVALID_NAME_CHARACTER = f"^[^{_NAME_START_CHARACTERS}]|[^-.0-9\u0300-\u036f{_NAME_START_CHARACTERS}]|_(?=x)"
_ESCAPE_SEQUENCE = re.compile(r"_x(?!D[89A-F])([0-9A-F]{4}|00(?:0[1-9A-F]|10)[0-9A-F]{4})_")


def escape_character(character: str) -> str:
    code_point = ord(character)
    return f"_x{code_point:04X}_" if code_point <= 0xFFFF else f"_x{code_point:08X}_"


def make_element_name(label: str) -> str:
    return re.sub(_INVALID_NAME_CHARACTER, lambda match: escape_character(match[0]), label or " ")


def unescape_text(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1], 16)), text)
