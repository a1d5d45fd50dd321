"""The readers of XML, JSON and LDIF."""

import pytest
from typer.testing import CliRunner

from linkr_dagster.cli.one_shot import app
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.errors import LinkrError

TWO_ELEMENTS = '<p id="01" name="Åsa"/><p id="02" name="Osk"/>'
EXPECTED_ROWS = [{"id": "01", "name": "Åsa"}, {"id": "02", "name": "Osk"}]
JSON_OBJECTS = '{"id": "01", "name": "Åsa"}', '{"name": "Osk", "id": "02"}'


@pytest.fixture
def read_content(tmp_path):
    def read_content(suffix, content, **options):
        (tmp_path / f"a{suffix}").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / f"a{suffix}", ReadOptions(**options))

    return read_content


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".xml", f"<all>{TWO_ELEMENTS}</all>"),
        (".xml", f'<all xmlns="urn:x"><head><by>me</by></head><!-- c --><list>{TWO_ELEMENTS}</list></all>'),
        (".xml", f'<?xml version="1.0" encoding="ISO-8859-1"?><all>{TWO_ELEMENTS}</all>'.encode("latin-1")),
        (".xml", f'<!DOCTYPE all SYSTEM "absent.dtd"><all>{TWO_ELEMENTS}</all>'.encode("utf-16")),
        (".xml", '<t><r><field name="id">01</field><name><![CDATA[Åsa]]></name></r><r id="02" name="Osk"/></t>'),
        (".jsonl", "\r\n\r\n".join(JSON_OBJECTS).encode("utf-16")),
        (".json", "\n".join(JSON_OBJECTS)),
        (".json", f"[\n{JSON_OBJECTS[0]},\n{JSON_OBJECTS[1]}\n]"),
        (".json", f'{{"count": 2, "data": {{"people": [{", ".join(JSON_OBJECTS)}]}}}}'),
    ],
)
def test_format_variants_parse_to_identical_rows(read_content, suffix, content):
    assert read_content(suffix, content).data.to_dicts() == EXPECTED_ROWS
    assert read_content(suffix, content, limit=1).data.to_dicts() == EXPECTED_ROWS[:1]


def test_nested_and_repeated_elements_become_columns(read_content):
    record = '<p><tel t="h">1</tel><tel t="w">2</tel><at><town>A</town></at><at><zip>03</zip></at><n>a <b>b</b></n></p>'
    assert read_content(".xml", f"<all>{record}</all>", record="p").data.to_dicts() == [
        {
            "tel.t": "h",
            "tel": "1",
            "tel_2.t": "w",
            "tel_2": "2",
            "at.town": "A",
            "at_2.zip": "03",
            "n.b": "b",
            "n": "a b",
        }
    ]


def test_long_xml_file_is_read_completely_with_line_numbers(read_content):
    records = "".join(f"<p><id>{row}</id></p>\n\n\n" for row in range(30_000))
    rows = read_content(".xml", f"<all>\n{records}<p><id>x</id><late>y</late></p></all>")
    assert (rows.data.height, rows.data.row(-1), rows.lines[1], rows.lines[-1]) == (30_001, ("x", "y"), 5, 90_002)
    with pytest.raises(LinkrError, match="<p> or <q>"):
        read_content(".xml", f"<all>{records}<q a='1'/><q a='2'/></all>")


@pytest.mark.parametrize(
    ("suffix", "content", "options", "message"),
    [
        (".xml", f"<all><g>{TWO_ELEMENTS}</g><g>{TWO_ELEMENTS}</g></all>", {}, "<g> or <p>.*`record`"),
        (".xml", f"<all>{TWO_ELEMENTS}</all>", {"record": "al"}, "Did you mean 'all'"),
        (".xml", f"<all>\n{TWO_ELEMENTS}<p>A & B</p></all>", {}, "not well-formed.*line 2"),
        (".xml", "<all/>", {}, "no records"),
        (".xml", f"<all>{TWO_ELEMENTS}</all>", {"encoding": "nope"}, "encoding"),
        (".xml", '<!DOCTYPE a [<!ENTITY e "x">]><a><p n="&e;"/></a>', {}, "entities"),
        (".xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "a.xml">]><a><p><n>&e;</n></p></a>', {}, "entities"),
        (".xml", '<!DOCTYPE a SYSTEM "a.dtd"><a><p n="&e;"/><p n="b"/></a>', {}, "entities"),
        (".xml", '<!DOCTYPE a SYSTEM "a.dtd"><a><p><n>&e;</n></p></a>', {}, "entities"),
        (".json", '{"a": [{"x": 1}], "b": [{"x": 2}]}', {}, "'a', 'b' all hold objects"),
        (".json", '[{"a": 1},\n{"a": }]', {}, "line 2, column 7"),
        (".jsonl", "id,name\n1,a", {}, "Line 1: not valid JSON"),
    ],
)
def test_ambiguous_or_malformed_file_error_names_cause(read_content, suffix, content, options, message):
    with pytest.raises(LinkrError, match=message):
        read_content(suffix, content, **options)


def test_xml_parser_message_is_marked_as_record_value(read_content):
    with pytest.raises(LinkrError, match="Private") as raised:
        read_content(".xml", "<all>\n<p>to <Private></p></all>")
    assert "Private" not in raised.value.message.without_record_values
    assert "line 2" in raised.value.message.without_record_values


def test_json_notation_is_preserved_and_invalid_lines_are_rejected(read_content):
    valid_line = '{"n": 1.50, "n": 12345678901234567890, "a": {"b": true}, "c": [1e3, "é", {"d": null}], "e": ""}'
    rows = read_content(
        ".jsonl", "\n".join([valid_line, "", '{"n": ', "7", '{"n": "\\ud800"}', '{"a":' * 300 + "1" + "}" * 300])
    )
    assert rows.data.to_dicts() == [
        {"n": "1.50", "n_2": "12345678901234567890", "a.b": "true", "c": '[1e3, "é", {"d": null}]', "e": None}
    ]
    assert rows.rejected["line"].to_list() == [3, 4, 5, 6]


def test_ldif_entries_are_read_and_changes_rejected(read_content):
    rows = read_content(
        ".ldif",
        "version: 1\n\n# one\ndn: cn=a,dc=x\ncn:: w4VzYQ==\nmail: a@\n x.org\nMail: b@x.org\nphoto:< file:///a.jpg\n\n"
        "dn: cn=b,dc=x\nchangetype: delete\n\ndn: cn=c,dc=x\nbroken\n\n"
        "dn: cn=d,dc=x\r\nchangetype: add\r\nCN:: /w==\r\n",
    )
    assert rows.data.columns == ["dn", "cn", "mail", "mail_2", "photo"]
    assert rows.data.rows() == [
        ("cn=a,dc=x", "Åsa", "a@x.org", "b@x.org", "file:///a.jpg"),
        ("cn=d,dc=x", "/w==", None, None, None),
    ]
    assert rows.lines.to_list() == [4, 17]
    assert rows.rejected.select("line", "reason").rows() == [(11, "a change, not an entry"), (14, "not valid LDIF")]


def test_dedupe_accepts_record_option(tmp_path):
    (tmp_path / "a.xml").write_text(f"<all>{TWO_ELEMENTS}<q a='1'/><q a='2'/></all>", encoding="utf-8")
    arguments = [str(tmp_path / "a.xml"), "--record", "p", "--id", "id", "--out", str(tmp_path / "out")]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert read_file(tmp_path / "out/clusters.csv", ReadOptions()).data["id"].sort().to_list() == ["01", "02"]
