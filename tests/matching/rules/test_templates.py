import polars as pl
import pytest

from benchmarks.measuring import compute_pairwise_f1
from tests.workspaces import group_ids_by_entity


def dedupe_csv(linkr, tmp_path, text, matcher):
    (tmp_path / "in.csv").write_text(text)
    (tmp_path / "m.yaml").write_text(matcher)
    linkr("dedupe", "in.csv", "--id", "id", "--matcher", "m.yaml", "--out", "out")
    clusters = pl.read_csv(tmp_path / "out/clusters.csv", infer_schema=False)
    return sorted("".join(ids) for ids in clusters.group_by("entity_id").agg("id")["id"])


@pytest.mark.parametrize("template", ["person", "household", "address"])
def test_the_exported_matcher_gives_the_same_result(linkr, tmp_path, people, template):
    dedupe_csv(linkr, tmp_path, people.head(1000).write_csv(), f"template: {template}")
    assert "template" not in (tmp_path / "out/matcher.yaml").read_text()
    linkr("dedupe", "in.csv", "--id", "id", "--matcher", "out/matcher.yaml", "--out", "again")
    for name in ("clusters.csv", "golden.csv", "review.csv", "matcher.yaml"):
        assert (tmp_path / "out" / name).read_text() == (tmp_path / "again" / name).read_text()
    assert len(group_ids_by_entity(pl.read_csv(tmp_path / "out/clusters.csv"))) < 1000


def test_the_person_template_finds_people_and_reports_its_rules(linkr, tmp_path, customers):
    dedupe_csv(linkr, tmp_path, customers.drop("truth").write_csv(), "template: person")
    customers.select("id", entity="truth").write_csv(tmp_path / "truth.csv")
    assert compute_pairwise_f1(tmp_path / "out/clusters.csv", tmp_path / "truth.csv") > 0.7
    report = (tmp_path / "out/report.html").read_text()
    assert "Name and birth date: a match when all of these hold" in report
    assert "in bits" not in report


@pytest.mark.parametrize(
    ("template", "text", "expected"),
    [
        (
            "person",
            "id,first_name,last_name,email\na,Ann,Lund,none@example.com\nb,Ann,Lund,none@example.com\n"
            "c,Tove,Berg,tb@example.com\nd,tove,Berg,TB@example.com\n",
            ["a", "b", "cd"],
        ),
        ("address", "id,street\na,12 Harbour Street\nb,12 Harbor St.\nc,13 Harbour Street\n", ["ab", "c"]),
        ("organisation", "id,company\na,Quillon Ltd\nb,QUILLON Limited\nc,Brae Mills\n", ["ab", "c"]),
        ("product", "id,title\na,Vento Phone 64 GB\nb,vento phone 64 gb\nc,Vento Phone 32 GB\n", ["ab", "c"]),
        ("organisation\nfields: {x: text}", "id,x,name\na,Quillon,Ann\nb,Quillon,Tove\nc,Brae,Ann\n", ["ab", "c"]),
    ],
)
def test_templates_fit_a_table(linkr, tmp_path, template, text, expected):
    assert dedupe_csv(linkr, tmp_path, text, f"template: {template}") == expected


def test_template_error_names_the_missing_fields(linkr, tmp_path, people):
    people.head(50).write_csv(tmp_path / "in.csv")
    (tmp_path / "m.yaml").write_text("template: organisation")
    message = linkr("dedupe", "in.csv", "--matcher", "m.yaml", "--out", "out", fails=True)
    assert "needs the organisation's name" in message
