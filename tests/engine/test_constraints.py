import polars as pl
import pytest
from typer.testing import CliRunner

from linkr_dagster import LinkrError, dedupe
from linkr_dagster.cli.steward import app
from linkr_dagster.config.files import documents
from linkr_dagster.engine.constraints import explain_violated_constraints
from linkr_dagster.engine.golden import Origin
from tests.workspaces import WorkspaceDriver, group_ids_by_entity

MODES = ["cohesive", "connected", "around_master"]
BY_EMAIL = [{"fields": [{"field": "email"}]}]


def parse_table(text):
    return pl.read_csv(text.replace(" / ", "\n").encode(), infer_schema=False)


def make_groups(*member_strings):
    return {frozenset(members) for members in member_strings}


@pytest.fixture
def run_dedupe(tmp_path):
    def run_dedupe(frames, **matcher):
        (tmp_path / "matcher.yaml").write_text(documents.render_yaml(matcher))
        return dedupe(frames, "id", matcher=tmp_path / "matcher.yaml")

    return run_dedupe


def make_duplicates(*values, column="ref"):
    """Records a, b, c... of one person, which differ in one column only."""
    person = {"first_name": "Joren", "last_name": "Maas", "email": "joren@maas.example", "birth_date": "1971-08-27"}
    return pl.DataFrame([{"id": key, **person, column: value} for key, value in zip("abcdef", values, strict=False)])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rules", [[], BY_EMAIL], ids=["learned", "rules"])
def test_a_null_id_between_conflicting_ids_goes_to_review(run_dedupe, mode, rules):
    result = run_dedupe(
        make_duplicates("4411", None, "9072"), rules=rules, fields={"ref": "ignore"}, must_match=["ref"], grouping=mode
    )
    assert group_ids_by_entity(result.clusters) == make_groups("a", "b", "c")
    assert {("a", "b"), ("b", "c")} <= set(result.review["left_id", "right_id"].rows())


@pytest.mark.parametrize(
    ("agreement", "values", "expected"),
    [
        ({}, ["AB-12", "ab 12", "ab13"], ["ab", "c"]),
        ({}, ["AB-12", "-", " "], ["abc"]),
        ({}, ["東京", "大阪"], ["a", "b"]),
        ({"domain": "date"}, ["27/08/1971", "1971-08-27", "1971-08-28"], ["ab", "c"]),
        ({"dictionaries": "names"}, ["Bob", "robert", "Rupert"], ["ab", "c"]),
        ({"phonetic": "soundex"}, ["Smith 1", "Smyth 1", "Smith 2", "東京", "大阪"], ["ab", "c", "d", "e"]),
    ],
)
def test_must_match_compares_normalized_values(run_dedupe, agreement, values, expected):
    matcher = {"fields": {"ref": "ignore"}, "dictionaries": {"names": {"synonyms": {"robert": ["bob"]}}}}
    assert group_ids_by_entity(
        run_dedupe(make_duplicates(*values), must_match=[{"field": "ref", **agreement}], **matcher).clusters
    ) == make_groups(*expected)


@pytest.mark.parametrize(("flag", "expected"), [("must_match", ["ab", "c"]), ("non_repeat", ["ac", "b"])])
def test_a_rule_field_carries_constraints(run_dedupe, flag, expected):
    rules = [*BY_EMAIL, {"fields": [{"field": "ref", flag: True}]}]
    assert group_ids_by_entity(run_dedupe(make_duplicates("x", "X", "y"), rules=rules).clusters) == make_groups(
        *expected
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("matcher", [{"non_repeat": "source"}, {"protected": {"sources": ["erp"]}}])
def test_the_higher_scoring_row_of_a_source_is_merged(run_dedupe, mode, matcher):
    frames = {
        "erp": parse_table("id,name / 1,Quillon Tradxxg Company / 2,Quillon Tradinx Company"),
        "crm": parse_table("id,name / c,Quillon Trading Company"),
    }
    rules = [{"threshold": 0.8, "fields": [{"field": "name", "compare": "levenshtein"}]}]
    assert group_ids_by_entity(run_dedupe(frames, rules=rules, grouping=mode, **matcher).clusters) == make_groups(
        "2c", "1"
    )


@pytest.mark.parametrize(("order", "master"), [("ref", "b"), ("-ref", "c")])
def test_order_selects_the_master(run_dedupe, order, master):
    result = run_dedupe(
        make_duplicates("10", "9", "11", None), fields={"ref": "ignore"}, grouping="around_master", order=order
    )
    assert result.clusters.filter(pl.col("is_master").cast(pl.String) == "true")["id"].to_list() == [master]


@pytest.mark.parametrize(
    ("matcher", "message"),
    [
        ({"must_match": ["reff"]}, "Did you mean 'ref'"),
        ({"protected": {"sources": ["record"]}}, "Did you mean 'records'"),
        ({"master": [{"rule": "newest"}]}, "no source declares"),
        ({"master": [{"rule": "highest"}]}, "needs a `field`"),
        ({"golden": [{"fields": "ref"}, {"fields": "ref"}]}, "twice"),
        ({"order": "ref"}, "only to"),
    ],
)
def test_invalid_settings_are_rejected(run_dedupe, matcher, message):
    with pytest.raises(LinkrError, match=message):
        run_dedupe(make_duplicates("1", "2"), **matcher)


@pytest.fixture
def protected_workspace(tmp_path):
    workspace = WorkspaceDriver(tmp_path)
    workspace.write_matcher(
        sources=["crm"],
        fields=dict.fromkeys(["kind", "spent", "note", "ref"], "ignore"),
        protected={"where": {"kind": "erp"}},
        must_match=["ref"],
        golden=[{"fields": "spent", "strategy": "sum"}],
    )
    workspace.run_pipeline(make_people())
    return workspace


def make_people(last_kind=None):
    return pl.concat(
        [
            make_duplicates(None, "ERP", None, column="kind"),
            parse_table("id,first_name,last_name,email,birth_date,kind / y,Runa,Osk,runa@osk.example,1990-01-02,erp"),
            parse_table("id,first_name,last_name,email,birth_date / z,Tarn,Fell,tarn@fell.example,1955-03-04"),
        ],
        how="diagonal",
    ).with_columns(
        kind=pl.when(id="z").then(pl.lit(last_kind, pl.String)).otherwise("kind"),
        spent=pl.Series(["1.5", None, "2", None, None]),
        note=pl.Series(["first", "kept", "third", None, "own"]),
        ref=pl.Series(["1", None, None, "2", "3"]),
    )


def test_actions_that_violate_protection_are_rejected(protected_workspace):
    steward = protected_workspace.create_steward(supersede=True)
    for action, message in [
        (lambda: steward.merge("crm:a", "crm:y"), "crm:b and crm:y are both protected"),
        (lambda: steward.move("crm:y", to="crm:a"), "both protected"),
        (lambda: steward.make_master("crm:a"), "crm:b is protected, so it stays the master"),
        (lambda: steward.decide(("crm:z", "crm:y", "keep-left")), "stays the master"),
        (lambda: steward.override("crm:a", "note", "new"), "keeps its note"),
    ]:
        with pytest.raises(LinkrError, match=message):
            action()
    assert protected_workspace.get_groups() == make_groups("abc", "y", "z")
    assert not steward.history()


def test_protection_suspends_earlier_decisions_while_it_applies(protected_workspace):
    protected_workspace.create_steward().merge("crm:y", "crm:z")
    protected_workspace.create_steward().override("crm:z", "note", "new")
    assert protected_workspace.get_groups() == make_groups("abc", "yz")
    protected_workspace.run_pipeline(make_people("erp").tail(1))
    assert protected_workspace.get_groups() == make_groups("abc", "y", "z")
    assert protected_workspace.create_steward().entity("crm:z").golden["note"] == "own"
    protected_workspace.run_pipeline(make_people().tail(1))
    assert protected_workspace.get_groups() == make_groups("abc", "yz")
    assert protected_workspace.create_steward().entity("crm:z").golden["note"] == "new"


def test_each_golden_value_has_its_provenance(protected_workspace):
    action = protected_workspace.create_steward().override("crm:a", "ref", "7").action
    entity = protected_workspace.create_steward().entity("crm:a")
    assert [entity.golden[name] for name in ("spent", "note", "ref")] == ["3.5", "kept", "7"]
    assert entity.origins["spent"] == Origin("sum", (("crm", "a"), ("crm", "c")))
    assert entity.origins["note"] == Origin("protected", (("crm", "b"),))
    assert entity.origins["ref"] == Origin("override", action=action)
    output = CliRunner().invoke(app, ["show", "people", "crm:a", "-w", str(protected_workspace.root)]).output
    assert ["spent", "sum", "crm:a,", "crm:c"] in [line.split() for line in output.splitlines()]


def test_each_violated_constraint_is_explained(protected_workspace):
    records = protected_workspace.head.read_sorted("records", None)
    assert explain_violated_constraints(protected_workspace.head.fitted, records[:3]) == []
    assert explain_violated_constraints(protected_workspace.head.fitted, records[:4]) == [
        "crm:b and crm:y are protected, and protected records never merge.",
        "ref must match, but crm:a and crm:y hold '1' and '2'.",
    ]
