import re

import pytest

EXPECTED_LINES = [
    "  Phone <- crm.Phone, shop.Tel",
    "  Same name in crm, shop: id, Name",
    "  Only in crm: Email Opt Out",
    "  Only in shop: Email Consent",
]


@pytest.fixture
def arguments(tmp_path):
    (tmp_path / "crm.csv").write_text("id,Name,Phone,Email Opt Out\n1,Runa Osk,202-555-0117,yes\n2,Joren Maas,,no\n")
    (tmp_path / "shop.csv").write_text("id,Name,Tel,Email Consent\n1,Runa Osk,202-555-0117,no\n2,Ilse Brae,,yes\n")
    return "crm.csv", "shop.csv", "--id", "id"


def test_dedupe_prints_and_reports_every_column(linkr, arguments, tmp_path):
    assert "\n".join(EXPECTED_LINES) in linkr("dedupe", *arguments, "--out", "out")
    report = (tmp_path / "out/report.html").read_text()
    table = report.partition('<table id="alignment">')[2].partition("</table>")[0]
    rows = [re.findall(">([^<>]*)</t[hd]>", row) for row in table.split("</tr>")]
    assert rows[0] == ["Field", "crm", "shop"]
    assert ["Phone", "Phone", "Tel"] in rows
    assert ["Email Consent", "", "Email Consent"] in rows


def test_run_prints_every_column(linkr, arguments):
    linkr("init", "workspace", "--from", "crm.csv", "--from", "shop.csv", "--id", "id")
    assert "\n".join(EXPECTED_LINES) in linkr("run", "-w", "workspace")


def test_one_source_prints_no_alignment(linkr, arguments):
    assert "alignment" not in linkr("dedupe", *arguments[1:], "--out", "out").partition("Written")[0]


def test_the_saved_matcher_retains_an_alignment_override(linkr, arguments, tmp_path):
    (tmp_path / "matcher.yaml").write_text("align: {shop: {Tel: Tel}}\n")
    linkr("dedupe", *arguments, "--matcher", "matcher.yaml", "--out", "first")
    assert "Only in shop: Tel," in linkr("dedupe", *arguments, "--matcher", "first/matcher.yaml", "--out", "second")
