import pytest
from pydantic import Field, ValidationError

from linkr_dagster.config.base import Settings
from linkr_dagster.config.files.dependencies import CONFIG_DIRECTORIES
from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.config.files.loading import load_workspace
from linkr_dagster.errors import LinkrError


@pytest.fixture
def root(tmp_path):
    for path, text in {
        "sources/crm.yaml": "key: id\n",
        "sources/shop.yaml": "",
        "matchers/people.yaml": "sources: [crm]\n",
        "matchers/buyers.yaml": "sources: [shop]\n",
    }.items():
        (tmp_path / "assets" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "assets" / path).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("file", "text", "expected_fragments"),
    [
        ("matchers/people", "sources: [crm]\nactiv: true\n", ["line 2", "'activ'", "'active'"]),
        ("matchers/people", "sources: [crm]\nthresholds:\n  mach: 0.9\n", ["line 3", "'match'"]),
        ("matchers/people", "sources: [crm]\nthresholds:\n  match: 90\n", ["line 3", "thresholds.match"]),
        ("matchers/people", "sources: [crm]\nthresholds: {match: 0.5, review: 0.9}\n", ["line 2", "above"]),
        ("matchers/people", "sources: [crm]\nfields:\n  mail: emial\n", ["line 3", "'email'"]),
        ("matchers/people", "sources:\n  - crm\n  - shpo\n", ["line 3", "'shop'"]),
        ("matchers/people", "sources: [crm\n", ["line 2", "not valid YAML"]),
        ("matchers/people", "sources: [crm]\nsources: [shop]\n", ["line 2", "duplicate"]),
        ("matchers/people", "", ["at least one source"]),
        ("sources/crm", "- id\n", ["name: value"]),
        ("sources/crm", "key: id\nmode: snapshots\n", ["line 2", "'snapshot'"]),
    ],
)
def test_config_error_is_located_and_affects_only_dependents(root, file, text, expected_fragments):
    (root / "assets" / f"{file}.yaml").write_text(text)
    workspace = load_workspace(root)
    with pytest.raises(LinkrError) as raised:
        workspace.get_matcher("people")
    for fragment in [f"{file}.yaml", *expected_fragments]:
        assert fragment in str(raised.value)
    assert workspace.get_matcher("buyers").sources == ("shop",)


def test_unknown_matcher_error_suggests_the_closest_name(root):
    with pytest.raises(LinkrError, match="Did you mean 'people'"):
        load_workspace(root).get_matcher("peeple")


def test_directory_without_assets_is_rejected(tmp_path):
    with pytest.raises(LinkrError, match="linkr init"):
        load_workspace(tmp_path)


@pytest.mark.parametrize("kind", CONFIG_DIRECTORIES)
def test_configs_are_looked_up_and_dropped_by_kind(root, kind):
    text = {
        "connection": "{kind: sqlite, database: a.db}",
        "suite": "",
        "source": "",
        "standardization": "{source: crm, columns: [{name: a, constant: b}]}",
        "matcher": "sources: [crm]",
        "profile": "source: crm",
        "target": "{source: crm, file: a.csv}",
    }[kind]
    (root / CONFIG_DIRECTORIES[kind]).mkdir(parents=True, exist_ok=True)
    (root / CONFIG_DIRECTORIES[kind] / "extra.yaml").write_text(text)
    workspace = load_workspace(root)
    assert isinstance(workspace.get_config(kind, "extra"), KINDS[kind].model)
    (root / CONFIG_DIRECTORIES[kind] / "extra.yaml").unlink()
    assert workspace.drop_config(kind, "extra") == load_workspace(root)


def test_config_error_retains_its_redacted_form(root):
    (root / "assets/matchers/people.yaml").write_text("sources: [crm, crm]\n")
    with pytest.raises(LinkrError) as raised:
        load_workspace(root).get_matcher("people")
    assert raised.value.message.endswith("'crm' is listed twice")
    assert raised.value.message.redacted.endswith("[…] is listed twice")


def test_aliased_field_is_accepted_by_either_name_and_serialized_by_alias():
    class StoredModel(Settings):
        row_count: int = Field(alias="rows")

    assert StoredModel(row_count=2).model_dump_json() == '{"rows":2}'
    assert StoredModel.model_validate_json('{"rows":2}').row_count == 2
    with pytest.raises(ValidationError):
        StoredModel(row_count=2, unknown=1)
