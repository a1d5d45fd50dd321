"""Errors in rules, user-defined functions, and edge cases of matching."""

import json

import jsonschema
import polars as pl
import pytest
from ruamel.yaml import YAML

from linkr_dagster import registries
from linkr_dagster.config.files import documents
from linkr_dagster.config.files.json_schemas import build_json_schema
from linkr_dagster.config.files.misplaced_files import describe_misplaced_files
from tests.workspaces import group_ids_by_entity, read_text_csv

ROWS = "id,name,city\n1,Runa Osk,Brae\n2,Rune Osk,Brae\n3,Joren Maas,Quill\n"
FUNCTIONS = """
from linkr_dagster.functions import comparator, domain, strategy

@comparator
def same_start(left, right, length=1):
    return float(left[:length] == right[:length])

@domain
def no_joren(value):
    return {"Runa Osk": "r", "Rune Osk": "r"}[value]

@strategy
def shouted(members):
    return members[0].value.upper()
"""


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("field: nmae", ["line 5", "'nmae'", "'name'"]),
        ("field: name\n        compare: jaro_winker", ["line 6", "'jaro_winkler'"]),
        ("field: name\n        domain: adress", ["line 6", "'address'"]),
        ("field: name\n        wieght: 3", ["line 6", "'weight'"]),
        ("field: name\n        compare: word\n        options: {stop_word: [a]}", ["line 7", "'stop_words'"]),
        ("field: name\ndomains: {a: {base: b}, b: {base: a}}", ["line 6", "its own base"]),
    ],
)
@pytest.mark.parametrize("command", ["check", "run"])
def test_a_config_error_names_its_line_and_the_nearest_name(workspace, linkr, field, expected, command):
    workspace.add_inbox_file(ROWS)
    workspace.write_file(
        "assets/matchers/people.yaml", f"sources: [crm]\nrules:\n  - name: a\n    fields:\n      - {field}\n"
    )
    message = linkr(command, "-w", workspace.root, fails=True)
    assert all(fragment in message for fragment in ["people.yaml", *expected]), message


def test_the_schemas_accept_valid_configs_and_reject_unknown_settings(workspace, linkr):
    workspace.write_matcher(sources=["crm"], template="person")
    workspace.run_pipeline("id,first_name,last_name,email\n1,Runa,Osk,runa@example.org\n")
    assert "No errors" in linkr("check", "-w", workspace.root)
    linkr("schemas", "-w", workspace.root)
    schema = json.loads((workspace.root / "resources/schemas/matcher.json").read_text())
    assert schema == build_json_schema("matcher")
    jsonschema.validate(YAML(typ="safe").load(workspace.get_outcome().matcher_yaml), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"rule": []}, schema)


def test_user_functions_are_applied_and_their_change_triggers_a_run(workspace):
    workspace.write_file("resources/functions.py", FUNCTIONS)
    rule = {"fields": [{"field": "name", "compare": "same_start", "options": {"length": 3}}]}
    workspace.write_matcher(sources=["crm"], rules=[rule], golden=[{"fields": "city", "strategy": "shouted"}])
    workspace.run_pipeline(ROWS)
    assert sorted(workspace.get_outcome().golden_table["city"]) == ["BRAE", "QUILL"]
    workspace.write_file("resources/functions.py", FUNCTIONS.replace("upper", "lower"))
    workspace.run_pipeline()
    assert sorted(workspace.get_outcome().golden_table["city"]) == ["brae", "quill"]


def test_an_error_names_the_function_and_the_record(workspace, linkr):
    functions = workspace.write_file("mine.py", FUNCTIONS)
    matcher = workspace.write_file("m.yaml", "rules: [{fields: [{field: name, domain: no_joren}]}]")
    arguments = [workspace.write_file("crm.csv", ROWS), "--id", "id", "--matcher", matcher, "--functions", functions]
    message = linkr("dedupe", *arguments, "--out", "out", fails=True)
    assert "'no_joren'" in message
    assert "crm:3" in message


def test_an_entry_point_registers_functions(workspace, monkeypatch):
    workspace.write_file(
        "packages/initials.py", "from linkr_dagster.functions import domain\n@domain\ndef initial(v): return v[0]"
    )
    workspace.write_file("packages/initials-1.dist-info/METADATA", "Name: initials\nVersion: 1\n")
    workspace.write_file(
        "packages/initials-1.dist-info/entry_points.txt", "[linkr_dagster.functions]\nmine = initials\n"
    )
    monkeypatch.syspath_prepend(workspace.root / "packages")
    registries._load_entry_points.cache_clear()
    workspace.write_matcher(sources=["crm"], rules=[{"fields": [{"field": "name", "domain": "initial"}]}])
    workspace.run_pipeline(ROWS)
    assert workspace.get_groups() == {frozenset("12"), frozenset("3")}


CASES = {
    "leading zeros": (["0071", "71"], {}, ["0", "1"]),
    "date spellings": (["27/08/1971", "1971-08-27", "04/09/1966", "1966-04-09"], {"domain": "date"}, ["01", "2", "3"]),
    "unsettled dates": (["04/09/1966", "04/09/1966", "09/04/1966"], {"domain": "date"}, ["01", "2"]),
    "word order": (["Ávila Moreno", "Avila Moreno", "Moreno Avila"], {"compare": "word"}, ["012"]),
    "stop words": (["Vincero Inc.", "vincero", "Incline Tools", "line tools"], {"domain": "firm"}, ["01", "2", "3"]),
    "blanks": ([None, None, " "], {}, ["0", "1", "2"]),
}


@pytest.mark.parametrize("unrelated_count", [0, 3000])
@pytest.mark.parametrize("case", CASES)
def test_edge_case_values_cluster_as_expected(linkr, tmp_path, case, unrelated_count):
    values, field, expected = CASES[case]
    unrelated = [f"z{index * 7919:x} q{index}" for index in range(unrelated_count)]
    ids = [*map(str, range(len(values))), *(f"x{index}" for index in range(unrelated_count))]
    pl.DataFrame({"id": ids, "value": values + unrelated, "kind": "a"}).write_csv(tmp_path / "t.csv")
    matcher = {
        "rules": [{"threshold": 1, "fields": [{"field": "value", **field}]}],
        "domains": {"firm": {"stop_words": ["inc"]}},
    }
    (tmp_path / "m.yaml").write_text(documents.render_yaml(matcher))
    linkr("dedupe", "t.csv", "--id", "id", "--matcher", "m.yaml", "--out", "out")
    actual_groups = group_ids_by_entity(read_text_csv(tmp_path / "out/clusters.csv").head(len(values)))
    assert actual_groups == set(map(frozenset, expected))
    assert set(read_text_csv(tmp_path / "out/golden.csv")["value"]) <= {*values, *unrelated}


@pytest.mark.parametrize("comparator", registries.COMPARATORS.list_names())
def test_an_all_null_column_contributes_no_evidence(linkr, tmp_path, comparator):
    (tmp_path / "t.csv").write_text("id,name,note\n1,Runa,\n2,Runa,\n")
    fields = [{"field": "name"}, {"field": "note", "compare": comparator}]
    (tmp_path / "m.yaml").write_text(documents.render_yaml({"rules": [{"fields": fields}]}))
    output = linkr("dedupe", "t.csv", "--id", "id", "--matcher", "m.yaml", "--out", "out")
    assert "2 entities" in output
    assert "note is blank everywhere, so it gave no evidence" in output


@pytest.mark.parametrize(
    ("path", "text", "expected_location"),
    [
        ("assets/shop.yaml", "key: [id]", "assets/sources/shop.yaml"),
        ("assets/source/shop.yml", "kye: [id]", "assets/sources/shop.yaml"),
        ("assets/sources/old/shop.yaml", "key: [id]", "assets/sources/shop.yaml"),
        ("sources/shop.yaml", "key: [id]", "assets/sources/shop.yaml"),
        ("resources/firms.yaml", "sources: [crm]\ntemplate: person", "assets/matchers/firms.yaml"),
        ("resources/compute.yml", "{}", "resources/compute.yaml"),
    ],
)
def test_check_reports_an_unread_yaml_file_and_its_expected_location(workspace, linkr, path, text, expected_location):
    workspace.write_file(path, text)
    message = linkr("check", "-w", workspace.root, fails=True)
    assert f"{path}: nothing reads this file. Move it to {expected_location}," in message
    misplaced_path = workspace.root / path
    misplaced_path.rename(misplaced_path.with_name(f".{misplaced_path.name}"))
    assert "No errors" in linkr("check", "-w", workspace.root)


def test_only_valid_configurations_in_the_workspace_root_are_reported(tmp_path):
    files = {"crm.yaml": "key: id", "compose.yaml": "services: {}", "empty.yaml": "", "dagster.yaml": "telemetry: {}"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (message,) = describe_misplaced_files(tmp_path)
    assert "crm.yaml: nothing reads this file. Move it to assets/sources/crm.yaml" in message
