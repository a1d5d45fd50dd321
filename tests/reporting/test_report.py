import re
from dataclasses import replace
from html.parser import HTMLParser
from itertools import product
from xml.etree.ElementTree import TreeBuilder

import pytest

from linkr_dagster import formatting
from linkr_dagster.config.summary import Summary
from linkr_dagster.reporting.report import (
    FieldSummary,
    LoadSummary,
    Report,
    Sample,
    SampleRecord,
    Thresholds,
    read_stylesheet,
    render_report,
)

SUMMARY = Summary(
    6000, 900, 5100, 62, 838, 100, 5000, 40, 30, [3, *[0] * 17, 97, 5000], [[0, 838], [1, 50], [5, 11], [4995, 1]]
)
NO_DUPLICATES = Summary(1, 1, 0, 0, 1, 0, 0, 0, 0, [0] * 20, [[0, 1]])
SAMPLE = Sample(
    "e1",
    {"name": "Runa Osk", "items": "3", "fax": None},
    [
        SampleRecord("web", "w9", False, 0.9999, {"name": "Runa Oks", "items": "3"}),
        SampleRecord("crm", "c1", True, None, {"name": "Runa Osk", "items": None}),
    ],
)
REPORT = Report(
    name="customers",
    summary=SUMMARY,
    loads=[LoadSummary("crm", "crm.csv", 4002, 4000, 2), LoadSummary("web", "web.xlsx", 2000, 2000, 0)],
    review=1,
    fields=[
        FieldSummary("name", "full_name", "", 9.44, -3.2, {f"test {n}": n for n in range(1, 8)}),
        FieldSummary("fax", "ignore", "blank everywhere"),
    ],
    keys=[["name", "items"]],
    thresholds=Thresholds(0.5, 0.1, 0.2),
    notes=["The columns hold little evidence."],
    samples=[SAMPLE],
)


class Page(HTMLParser):
    def __init__(self, report=REPORT, **changes):
        super().__init__()
        self.builder = TreeBuilder()
        self.feed(render_report(replace(report, **changes)).strip())
        self.root = self.builder.close()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def get_texts(self, path):
        return [extract_text(element) for element in self.root.iterfind(path)]

    def get_rows(self, element_id):
        return [
            [extract_text(cell) for cell in row if extract_text(cell)]
            for row in self.root.iterfind(f".//*[@id='{element_id}']//tr")
        ]


def extract_text(element):
    return " ".join("".join(element.itertext()).split())


def test_page_starts_with_summary_and_warnings():
    page = Page()
    assert page.get_texts(".//*[@class='lead']")[0].startswith("Of 6,000 records, 5,100 are duplicates (85%).")
    review, rejected, note = page.get_texts(".//*[@id='attention']//li")
    assert review.startswith("1 pair of records needs")
    assert rejected.startswith("2 rows were rejected")
    assert note == REPORT.notes[0]


def test_charts_account_for_every_master_and_duplicate():
    page = Page()
    sizes = dict(page.get_rows("sizes")[1:])
    assert sizes == {"1": "50", "2": "0", "3": "0", "4": "0", "5 to 9": "11", "10 to 99": "0", "100 to 4,995": "1"}
    assert [count for _, count in page.get_rows("scores")[1:]] == ["5,000", "97", "0", "0", "0", "0", "3"]
    assert page.get_rows("loads")[-1] == ["All files", "6,002", "6,000", "2"]


def test_weights_placeholders_and_blocking_keys_are_listed():
    page = Page()
    assert page.get_rows("weights")[1:] == [["name", "Full name", "−3.2", "+9.4"]]
    assert page.get_rows("others")[1:] == [["fax", "Blank everywhere"]]
    assert page.get_rows("placeholders")[1] == ["name", "test 7", "7"]
    assert page.get_rows("placeholders")[-1] == ["name", "2 other values", "3"]
    assert page.get_texts(".//*[@id='keys']/li") == ["name + items"]


def test_a_sample_starts_with_its_master_and_marks_differences():
    page = Page()
    assert page.get_rows("samples") == [
        ["Field", "Golden record", "c1 crm · master", "w9 web · score 0.99"],
        ["name", "Runa Osk", "Runa Osk", "Runa Oks"],
        ["items", "3", "–", "3"],
    ]
    assert page.get_texts(".//td/mark") == ["Runa Oks"]


def test_a_large_sample_keeps_the_fields_that_differ_and_counts_the_rest():
    golden = {f"c{n}": "x" for n in range(60)}
    records = [SampleRecord("s", str(n), n == 8, 1, golden | {"c59": "y" * 5000}) for n in range(9)]
    page = Page(samples=[Sample("e", golden, records)])
    assert page.get_rows("samples")[-1][:3] == ["c59", "x", "y" * 99 + "…"]
    assert page.get_texts(".//article/p") == ["Not shown: 5 more records and 44 more fields."]


def test_table_without_duplicates_has_no_warnings_or_charts():
    page = Page(summary=NO_DUPLICATES, loads=[], review=0, notes=[], samples=[], fields=[], keys=[])
    assert page.get_texts(".//*[@class='lead']") == ["No duplicates were found in 1 record."]
    assert page.get_texts(".//*[@id='attention']/p")[0].startswith("Nothing.")
    assert not page.root.findall(".//table")


def test_text_is_escaped_and_no_external_resource_is_loaded():
    text = "\"'><script src=x></script>{{ 1 }}"
    page = Page(
        name=text,
        loads=[LoadSummary(text, text, 1, 1, 0)],
        fields=[FieldSummary(text, text, text, 1, -1, {text: 1}), FieldSummary(text, text, text)],
        keys=[[text]],
        notes=[text],
        samples=[Sample(text, {text: text}, [SampleRecord(text, text, True, 1, {text: text + "!"})])],
    )
    assert page.get_texts(".//h1") == [f"Duplicates in {text}"]
    assert not page.root.findall(".//script")
    assert not [name for element in page.root.iter() for name in element.attrib if name in ("src", "href")]
    assert not re.search(r"url\(|@import", read_stylesheet())


def test_text_colours_meet_the_aa_contrast_on_every_background():
    colours = dict(re.findall(r"--(\w+): #(\w{6})", read_stylesheet()))

    def compute_luminance(name):
        channels = [byte / 255 for byte in bytes.fromhex(colours[name])]
        linear = [channel / 12.92 if channel <= 0.04045 else ((channel + 0.055) / 1.055) ** 2.4 for channel in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    for text, background in product(["ink", "muted", "accent"], ["paper", "wash", "notice", "mark"]):
        assert (compute_luminance(background) + 0.05) / (compute_luminance(text) + 0.05) >= 4.5


@pytest.mark.parametrize(
    ("count", "total", "expected"),
    [(0, 0, "0%"), (1, 10**6, "under 0.1%"), (1, 3, "33.3%"), (10**6 - 1, 10**6, "over 99.9%"), (5, 5, "100%")],
)
def test_partial_share_never_rounds_to_0_or_100_percent(count, total, expected):
    assert formatting.format_percentage(count, total) == expected
