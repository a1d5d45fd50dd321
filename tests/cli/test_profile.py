from pathlib import Path

from linkr_dagster.config.expectations import SuiteConfig
from linkr_dagster.config.files import documents
from linkr_dagster.profiling.suites import check_suite


def test_a_file_gives_a_summary_a_page_and_a_suite(linkr, people):
    people.write_csv("people.csv")
    output = linkr("profile", "people.csv", "--html", "out/page.html", "--propose", "suite.yaml")
    assert "people.csv: 3,000 rows, 10 columns" in output
    assert "'000-000-0000'" in output
    assert "[0-9]{5}" in Path("out/page.html").read_text()
    suite = documents.load_config(Path("suite.yaml"), SuiteConfig)
    check_suite(Path("suite.yaml"), suite)
    assert len(suite.expectations) > 10
    assert "may hold your own checks" in linkr("profile", "people.csv", "--propose", "suite.yaml", fails=True)
    assert "must end in .html" in linkr("profile", "people.csv", "--html", "people.csv", fails=True)
    assert "5 rows" in linkr("profile", "people.csv", "--limit", 5)


def test_malformed_empty_and_missing_files_are_handled(linkr):
    Path("odd.csv").write_text("<b>a,empty\n<script>x</script>,\nb,\nc,d,e,f\n")
    assert "1 row could not be read" in linkr("profile", "odd.csv", "--delimiter", ",", "--html", "page.html")
    page = Path("page.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    Path("bare.csv").write_text("a,b\n")
    assert "0 rows, 2 columns" in linkr("profile", "bare.csv", "--html", "page.html", "--propose", "bare.yaml")
    assert "no such file" in linkr("profile", "gone.csv", fails=True)


def test_a_source_is_profiled_by_name(linkr, workspace):
    workspace.add_inbox_file("id,name\n1,Ann\n2,Bo\n")
    workspace.stage_inbox()
    assert "crm: 2 rows, 2 columns" in linkr("profile", "crm", "-w", workspace.root)
    assert "Did you mean 'crm'" in linkr("profile", "cmr", "-w", workspace.root, fails=True)
    assert "apply to a file" in linkr("profile", "crm", "-w", workspace.root, "--limit", 1, fails=True)


def test_pending_files_are_staged_first(linkr, workspace):
    workspace.write_file("assets/profiles/look.yaml", "source: crm\n")
    workspace.add_inbox_file("id,name\n1,Ann\n2,Bo\n")
    assert "look: 2 rows, 2 columns" in linkr("profile", "look", "-w", workspace.root)
