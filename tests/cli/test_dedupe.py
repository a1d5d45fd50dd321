import contextlib
import os
import pty
import subprocess
import sys

import polars as pl
import pytest

from tests.workspaces import group_ids_by_entity, read_text_csv

OUTPUT_FILES = [
    "candidates.parquet",
    "clusters.csv",
    "golden.csv",
    "matcher.yaml",
    "rejected.csv",
    "report.html",
    "review.csv",
]


@pytest.fixture
def table(tmp_path, people):
    people.write_csv(tmp_path / "people.csv")
    return tmp_path / "people.csv"


def count_pairs(frame, *columns):
    return frame.group_by(columns).len().select((pl.col("len") * (pl.col("len") - 1) // 2).sum()).item()


def test_dedupe_writes_every_output_file_and_finds_the_true_entities(linkr, table, customers, tmp_path):
    output = linkr("dedupe", table, "--id", "id", "--out", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == OUTPUT_FILES
    clusters, golden = read_text_csv("out/clusters.csv"), read_text_csv("out/golden.csv")
    assert clusters.columns == ["source", "id", "entity_id", "is_master", "score"]
    assert clusters["id"].equals(customers["id"])
    assert golden.columns == ["entity_id", "record_count", *read_text_csv(table).columns]
    assert dict(golden[["entity_id", "record_count"]].cast({"record_count": int}).iter_rows()) == dict(
        clusters["entity_id"].value_counts().iter_rows()
    )
    assert sorted(clusters.filter(is_master="true")["entity_id"]) == sorted(golden["entity_id"])
    labelled_clusters = clusters.with_columns(customers["truth"])
    assert (
        2
        * count_pairs(labelled_clusters, "truth", "entity_id")
        / (count_pairs(labelled_clusters, "truth") + count_pairs(labelled_clusters, "entity_id"))
        > 0.97
    )
    assert f"3,000 records make {len(golden):,} entities" in output
    assert (
        (read_text_csv("out/review.csv").select(pl.col("left_entity_id") != pl.col("right_entity_id")))
        .to_series()
        .all()
    )


def test_reversed_rows_and_another_thread_count_give_the_same_result(linkr, table, people, tmp_path):
    linkr("dedupe", table, "--id", "id", "--out", "out")
    (tmp_path / "other").mkdir()
    people.reverse().write_csv(tmp_path / "other" / "people.csv")
    one_core = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); " if sys.platform == "linux" else ""
    command = [sys.executable, "-c", one_core + "import linkr_dagster.__main__", "dedupe", "other/people.csv"]
    environment = os.environ | {"POLARS_MAX_THREADS": "1" if pl.thread_pool_size() > 1 else "4"}
    subprocess.run([*command, "--id", "id", "--out", "back"], check=True, env=environment)
    assert read_text_csv("back/clusters.csv").reverse().equals(read_text_csv("out/clusters.csv"))
    for name in ("golden.csv", "review.csv", "matcher.yaml", "report.html"):
        assert (tmp_path / "back" / name).read_bytes() == (tmp_path / "out" / name).read_bytes(), name


def test_the_written_matcher_gives_the_same_entities_and_can_be_edited_in_place(linkr, table, tmp_path):
    linkr("dedupe", table, "--id", "id", "--out", "out")
    linkr("dedupe", table, "--id", "id", "--matcher", "out/matcher.yaml", "--out", "again")
    assert read_text_csv("again/clusters.csv").equals(read_text_csv("out/clusters.csv"))
    edited = (tmp_path / "out/matcher.yaml").read_text() + "auto_merge: false  # review everything\n"
    (tmp_path / "out/matcher.yaml").write_text(edited)
    linkr("dedupe", table, "--id", "id", "--matcher", "out/matcher.yaml", "--out", "out")
    assert len(read_text_csv("out/golden.csv")) == 3000
    assert len(read_text_csv("out/review.csv")) > 1000
    assert (tmp_path / "out/matcher.yaml").read_text() == edited


def test_files_of_any_format_and_headers_are_aligned(linkr, table, people, tmp_path):
    linkr("dedupe", table, "--id", "id", "--out", "one")
    people.head(1500).write_parquet(tmp_path / "crm.parquet")
    headers = ["No", "Forename", "Surname", "Born", "Gender", "Address", "Town", "ZIP", "E-mail", "Tel"]
    renamed = people.slice(1500).rename(dict(zip(people.columns, headers, strict=True)))
    renamed[headers[::-1]].to_pandas().to_excel(tmp_path / "book.xlsx", index=False)
    linkr("dedupe", "crm.parquet", "shop=book.xlsx", "--id", "crm=id", "--id", "shop=no", "--out", "two")
    assert read_text_csv("two/golden.csv").columns[2:12] == people.columns
    assert set(read_text_csv("two/clusters.csv")["source"]) == {"crm", "shop"}
    single_file_groups, two_file_groups = (
        group_ids_by_entity(read_text_csv("one/clusters.csv")),
        group_ids_by_entity(read_text_csv("two/clusters.csv")),
    )
    assert len(single_file_groups & two_file_groups) > 0.99 * len(single_file_groups)


def test_duplicate_free_files_never_give_an_entity_two_records(linkr, people, tmp_path):
    people.head(1500).write_csv(tmp_path / "a.csv")
    people.slice(1500).write_csv(tmp_path / "b.csv")
    linkr("dedupe", "a.csv", "b.csv", "--id", "id", "--duplicate-free", "--out", "out")
    clusters = read_text_csv("out/clusters.csv")
    assert clusters[["source", "entity_id"]].is_unique().all()
    assert clusters["entity_id"].n_unique() < 2700


@pytest.mark.parametrize("unrelated_count", [0, 3000])
def test_identical_rows_under_different_keys_are_one_entity(linkr, people, tmp_path, unrelated_count):
    repeated_row = [
        "Runa",
        "Osk",
        "1971-08-27",
        "F",
        "4 Tarn Road",
        "Brae",
        "00912",
        "runa.osk@example.org",
        "555-201-0101",
    ]
    distinct_row = [
        "Joren",
        "Maas",
        "1950-02-07",
        "M",
        "9 Fell Lane",
        "Quill",
        "41100",
        "jm@example.net",
        "555-733-4567",
    ]
    rows = pl.DataFrame(
        [["a", *repeated_row], ["b", *repeated_row], ["c", *repeated_row], ["d", *distinct_row]],
        people.columns,
        orient="row",
    )
    pl.concat([rows, people.head(unrelated_count)]).write_csv(tmp_path / "few.csv")
    linkr("dedupe", "few.csv", "--id", "id", "--out", "out")
    assert {frozenset("abc"), frozenset("d")} <= group_ids_by_entity(read_text_csv("out/clusters.csv"))


def test_golden_records_preserve_raw_values(linkr, tmp_path):
    rows = [("0071", "00912", "nan", "Null", "NA", "x"), ("71", "912", "Åsa", "=see file 9", " DE ", 'a "b",\nc')]
    columns = ["acct", "zip", "first_name", "last_name", "country", "entity_id"]
    pl.DataFrame(rows, columns, orient="row").write_csv(tmp_path / "typed.csv")
    linkr("dedupe", "typed.csv", "--id", "acct", "--out", "out")
    golden = read_text_csv("out/golden.csv")
    assert golden.columns == ["entity_id", "record_count", *columns[:-1], "entity_id_2"]
    assert [row[2:] for row in golden.rows()] == rows
    assert read_text_csv("out/clusters.csv")["id"].to_list() == ["0071", "71"]


def test_without_an_id_column_records_are_listed_with_generated_ids(linkr, people, tmp_path):
    people.drop("id").head(200).write_csv(tmp_path / "bare.csv")
    linkr("dedupe", "bare.csv", "--out", "out")
    records = read_text_csv("out/records.csv")
    assert records.drop("source", "id", "entity_id").equals(people.drop("id").head(200))
    assert records["id"].equals(read_text_csv("out/clusters.csv")["id"])


def test_a_malformed_row_is_rejected_with_its_line(linkr, tmp_path):
    (tmp_path / "rows.csv").write_text("id,name\n1,Runa,\n2,Osk,extra\n3,Joren\n")
    assert "1 row rejected" in linkr("dedupe", "rows.csv", "--id", "id", "--out", "out")
    rejected = read_text_csv("out/rejected.csv")
    assert rejected[["source", "file", "line", "text"]].rows() == [("rows", "rows.csv", "3", "2,Osk,extra")]
    assert rejected["reason"][0]
    assert read_text_csv("out/clusters.csv")["id"].to_list() == ["1", "3"]


@pytest.mark.parametrize(
    ("content", "options", "expected_fragments"),
    [
        (None, [], ["in.csv", "no such file"]),
        (b"", [], ["in.csv", "empty"]),
        (b"id,name\n", [], ["in.csv", "no rows"]),
        (bytes(range(256)) * 8, [], ["in.csv"]),
        (b"id,name\n1,Runa\n", ["--id", "idd"], ["in.csv", "'idd'", "'id'"]),
        (b"id,name\n1,Runa\n1,Osk\n", ["--id", "id"], ["in.csv", "'1'", "lines 2 and 3"]),
        (b"id,name\n1,Runa\n", ["--id", "crm=id"], ["unknown source 'crm'"]),
        (b"id,name\n1,Runa\n", ["--matcher", "bad.yaml"], ["bad.yaml, line 2", "'thresholds'"]),
        (b"id,name\n1,Runa\n", ["--matcher", "field.yaml"], ["'nmae'", "'name'"]),
        (b"id,name\n1,Runa\n", ["--matcher", "none.yaml"], ["none.yaml"]),
    ],
)
def test_invalid_input_gives_one_error_and_no_output(linkr, tmp_path, content, options, expected_fragments):
    if content is not None:
        (tmp_path / "in.csv").write_bytes(content)
    (tmp_path / "bad.yaml").write_text("active: true\ntresholds: {}\n")
    (tmp_path / "field.yaml").write_text("fields: {nmae: full_name}\n")
    message = linkr("dedupe", "in.csv", *options, "--out", "out", fails=True)
    assert all(fragment in message for fragment in expected_fragments), message
    assert "\n" not in message
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_overwritten(linkr, tmp_path):
    (tmp_path / "golden.csv").write_text("id,name\n1,Runa\n")
    assert "overwritten" in linkr("dedupe", "golden.csv", "--out", ".", fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["golden.csv"]
    assert (tmp_path / "golden.csv").read_text() == "id,name\n1,Runa\n"


def test_a_terminal_gets_a_progress_bar_and_slow_libraries_stay_unloaded(table, tmp_path):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import linkr_dagster.__main__"
    controller_fd, terminal_fd = pty.openpty()
    command = [sys.executable, "-c", script, "dedupe", table, "--id", "id", "--out", tmp_path / "out"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal_fd, env={**os.environ, "TERM": "xterm"})
    os.close(terminal_fd)
    terminal_output = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(controller_fd, 4096):
            terminal_output += chunk
    modules = set(process.communicate()[0].decode().split())
    assert process.returncode == 0
    assert b"Writing files" in terminal_output
    assert "polars" in modules
    assert not modules & {"dagster", "sqlalchemy", "pandas", "scipy"}
