import shutil
from pathlib import Path

import pytest

from tests.workspaces import read_text_csv

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.fixture
def files(tmp_path, people):
    people.head(1000).write_csv(tmp_path / "crm.csv")
    people.slice(1000, 1000).rename({"first_name": "Forename"}).write_csv(tmp_path / "shop 2026.csv")
    return ["crm.csv", "shop 2026.csv"]


def test_run_then_export_equals_dedupe(linkr, files, tmp_path):
    linkr("dedupe", *files, "--id", "id", "--out", "direct")
    linkr("init", "ws", "--from", *files, "--id", "id", "--name", "people")
    entries = {path.name for path in (tmp_path / "ws").iterdir()}
    assert entries >= {"workspace.yaml", "dagster_home", "assets", "resources", "inbox"}
    assert "2,000 records" in linkr("run", "-w", "ws")
    linkr("export", "people", "--out", "exported", "-w", "ws")
    for name in ("clusters.csv", "golden.csv", "review.csv", "rejected.csv"):
        assert sorted(read_text_csv(f"exported/{name}").rows(), key=str) == sorted(
            read_text_csv(f"direct/{name}").rows(), key=str
        )
    assert (tmp_path / "exported/matcher.yaml").read_text() == (tmp_path / "direct/matcher.yaml").read_text()
    assert "version 1: no entity changed" in linkr("run", "-w", "ws")


def test_the_example_workspace_runs(linkr, tmp_path):
    for entry in ("assets", "resources", "inbox"):
        shutil.copytree(REPOSITORY_ROOT / entry, tmp_path / entry)
    linkr("run")
    linkr("export", "customers", "--out", "out")
    golden = read_text_csv("out/golden.csv")
    assert "Forename" not in golden.columns
    assert 2400 < len(golden) < 2800


def test_an_invalid_file_stops_the_run_until_it_is_removed(linkr, files, tmp_path):
    linkr("init", "ws", "--from", files[0], "--id", "id", "--name", "people")
    (tmp_path / "ws/inbox/crm/bad.csv").write_text("id,name\n1,a\n1,b\n")
    (tmp_path / "ws/inbox/stray.csv").write_text("id\n1\n")
    assert "bad.csv: the id '1'" in linkr("run", "-w", "ws", fails=True)
    assert "failed" in linkr("status", "-w", "ws")
    assert "no result yet" in linkr("export", "people", "--out", "out", "-w", "ws", fails=True)
    (tmp_path / "ws/inbox/crm/bad.csv").unlink()
    output = linkr("run", "-w", "ws")
    assert "1,000 records" in output
    assert "stray.csv" in output


def test_usage_and_config_errors_name_their_cause(linkr, files, tmp_path):
    assert "'idd'" in linkr("init", "ws", "--from", *files, "--id", "idd", fails=True)
    assert not (tmp_path / "ws").exists()
    assert "not a workspace" in linkr("run", fails=True)
    linkr("init", "ws", "--from", *files, "--id", "id", "--name", "people")
    assert "overwrites nothing" in linkr("init", "ws", fails=True)
    assert "'people'" in linkr("run", "peeple", "-w", "ws", fails=True)
    assert "workspace's own" in linkr("export", "people", "--out", "ws/inbox/crm", "-w", "ws", fails=True)
    (tmp_path / "ws/assets/sources/crm.yaml").write_text("kye: id\n")
    assert "crm.yaml, line 1" in linkr("run", "-w", "ws", fails=True)
