"""After every feature has been used on a person, an erasure leaves their values only in the files that it names."""

import polars as pl
import pytest

from linkr_dagster.administration.config_drafts import ConfigDraft, ConfigDraftRepository
from linkr_dagster.administration.erasure_files import ValueRedactor
from linkr_dagster.config.files import editing
from linkr_dagster.planning.erasure import forget

PERSON = {
    "id": "key-xq1",
    "first_name": "Zyxwulf",
    "last_name": "Qorvath",
    "street": "4 Xanthippe Road",
    "email": "zq@xylo.example",
    "phone": "5552010147",
}
TRACES = ("key-xq1", "zyxwulf", "qorvath", "xanthippe", "xylo.example", "5552010147", "ythanwells")
STANDARDIZATION = "source: crm\ncolumns:\n  - {name: clean, field: last_name, domain: person_name}\n"


def find_traces(root):
    """Return the relative paths of the files that contain one of `TRACES`."""

    def read_content(path):
        if path.suffix == ".parquet":
            return str(pl.read_parquet(path).rows()).encode().lower()
        return path.read_bytes().lower()

    contents = {path.relative_to(root).as_posix(): read_content(path) for path in root.rglob("*") if path.is_file()}
    return {path for path, content in contents.items() if any(trace.encode() in content for trace in TRACES)}


def test_no_file_that_linkr_wrote_retains_an_erased_value(workspace, people, linkr):
    root = workspace.root

    def run_command(*arguments, **options):
        return linkr(*arguments, "-w", root, **options)

    person = pl.DataFrame([{column: PERSON.get(column) for column in people.columns}], people.schema)
    workspace.write_source("crm", key="id", expectations=["basic"])
    workspace.write_source("golden", matcher="people")
    workspace.write_matcher("second", sources=["golden"])
    for path, text in {
        "assets/standardizations/tidy.yaml": STANDARDIZATION,
        "assets/profiles/all.yaml": "source: crm\nsummary: {table: profile_summary}\n",
        "assets/targets/table.yaml": "matcher: people\ndatabase: {table: golden}\n",
        "assets/targets/file.yaml": "matcher: people\nfile: out/golden.parquet\n",
        "resources/expectations/basic.yaml": "expectations:\n  - type: expect_column_value_lengths_to_be_between\n"
        "    options: {column: last_name, max_value: 2}\n    blocking: false\n",
    }.items():
        workspace.write_file(path, text)
    workspace.add_inbox_file(pl.concat([person, people.head(60)]))
    run_command("run")
    run_command("steward", "merge", "people", "crm:key-xq1", "crm:k1")
    run_command("steward", "override", "people", "crm:key-xq1", "city=Ythanwells")
    run_command("lookup", "people", "last_name=Qorvath")
    run_command("profile", "all", "--html", root / "reports/profile.html")
    run_command("standardize", "tidy", "--out", root / "reports/tidy.parquet")
    run_command("export", "people", "--out", root / "reports/export")
    run_command("standardize", "tidy", "--out", root / "reports/edited.csv")
    with (root / "reports/edited.csv").open("a") as file:
        file.write("a note\n")
    workspace.add_inbox_file(people.slice(60, 5))
    run_command("run", "people", "--preview")
    failed_path = workspace.add_inbox_file(pl.concat([person, person]))
    assert "repeated" in run_command("stage", fails=True)
    failed_path.unlink()
    published_text = f"{STANDARDIZATION}description: Asked for by Zyxwulf\n"
    workspace.write_file("assets/standardizations/tidy.yaml", published_text)
    draft_text = published_text + "dictionaries:\n  names:\n    synonyms: {Qorvath: [Korvat], QORVATH: [Corvat]}\n"
    ConfigDraftRepository(workspace.store, "runa").save_draft(
        ConfigDraft("standardization", "tidy", draft_text, published_text)
    )
    log_path = workspace.write_file("dagster_home/logs/daemon.log", "started\nValueError: 'zq@xylo.example'\n")
    directories = {path.split("/")[0] for path in find_traces(root)}
    assert directories >= {
        ".linkr",
        "dagster_home",
        "database",
        "out",
        "reports",
    }

    output = run_command("forget", "crm:key-xq1")
    user_files = {"inbox/crm/0001.csv", "assets/standardizations/tidy.yaml", "reports/edited.csv"}
    assert find_traces(root) == user_files
    assert all(path in output for path in (*user_files, "reports/tidy.parquet"))
    assert (root / "assets/standardizations/tidy.yaml").read_text() == published_text
    assert (root / "reports/export/matcher.yaml").exists()
    assert log_path.read_text() == "started\nValueError: '***************'\n"
    config_draft = ConfigDraftRepository(workspace.store, "runa").open_draft("standardization", "tidy")
    synonyms = editing.parse_values(config_draft.text)["dictionaries"]["names"]["synonyms"]
    assert list(synonyms.values()) == [["Korvat"], ["Corvat"]]


def test_a_record_without_distinctive_values_changes_no_file(workspace):
    workspace.run_pipeline("id,name\n1,Al\n2,Osk\n")
    log_path = workspace.write_file("dagster_home/logs/daemon.log", "1 Al\n")
    assert forget(workspace.store, ["crm:1"]).other_files == []
    assert log_path.read_text() == "1 Al\n"


@pytest.mark.parametrize(
    ("text", "is_redacted"),
    [
        ("name: 'o''qorvath'", True),
        ("<td>O&#x27;Qorvath</td>", True),
        ('"Zo\\u00eblle"', True),
        ("name: Anna", True),
        ("name: Annabel", False),
        ("limit: 1000", False),
    ],
)
def test_values_are_matched_as_whole_words_in_escaped_text(text, is_redacted):
    redactor = ValueRedactor(["O'Qorvath", "Zoëlle", "Anna", "1000"])
    assert (redactor.has_value(text), redactor.redact_text(text) != text) == (is_redacted, is_redacted)
