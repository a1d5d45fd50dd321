import pytest

from linkr_dagster.connectors.formats.decoding import decode_to_utf8
from linkr_dagster.errors import LinkrError


def build_file(name, ascii_row_count):
    return "id,name,town\r\n" + "1,Ann Lee,Ely\r\n" * ascii_row_count + f"2,{name},Hull\r\n"


@pytest.mark.parametrize("ascii_row_count", [0, 5000])
@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1250", "Łukasz Nowak"),
        ("cp1250", "Dvořák"),
        ("cp1251", "Иван Петров"),
        ("cp1253", "Γιώργος Παππάς"),
        ("cp1254", "Ayşe Yılmaz"),
        ("cp1257", "Jānis Bērziņš"),
        ("cp850", "Jürgen Müller"),
        ("mac_roman", "René Prévost"),
        ("shift_jis", "佐藤 さくら"),
        ("gbk", "王秀英"),
    ],
)
def test_other_code_page_is_refused_with_its_line_and_readings(encoding, name, ascii_row_count):
    text = build_file(name, ascii_row_count)
    with pytest.raises(LinkrError, match=f"Line {ascii_row_count + 2} has .* in cp1252. Set `encoding`") as error:
        decode_to_utf8(text.encode(encoding), None)
    assert name in error.value.message
    assert name not in error.value.message.without_record_values
    assert decode_to_utf8(text.encode(encoding), encoding) == (text.encode(), ())


@pytest.mark.parametrize("ascii_row_count", [0, 100])
@pytest.mark.parametrize(
    "name",
    [
        "Zoë Müller",
        "José Muñoz",
        "François",
        "Søren Åberg",
        "João Gonçalves",
        "O\u2019Brien",
        "€12",
        "Weiß",
        "£12",
        "Ann\xa0Lee",
        "Nº 4",
        "Acme®",
    ],
)
def test_western_european_text_needs_no_option(name, ascii_row_count):
    text = build_file(name, ascii_row_count)
    assert decode_to_utf8(text.encode("cp1252"), None)[0] == text.encode()
