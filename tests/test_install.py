"""The installed distribution works outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_dedupe_and_workspace_run_write_equal_golden_records(origin, tmp_path, people, require):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    isolation_options = ["--no-deps", "--no-build-isolation"]
    if origin == "wheel":
        subprocess.run([*pip, "wheel", *isolation_options, "--wheel-dir", tmp_path, CHECKOUT], check=True)
        (target,) = tmp_path.glob("*.whl")
    else:
        require((CHECKOUT / ".git").exists(), "this is not a git checkout")
        target = f"git+{CHECKOUT.as_uri()}"
    venv.create(tmp_path / "venv")
    subprocess.run(
        [*pip, "install", *isolation_options, "--ignore-installed", "--prefix", tmp_path / "venv", target], check=True
    )
    # The new environment shares the dependencies, but not the editable install: .pth files do not nest.
    (site_packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    people.head(300).write_csv(tmp_path / "crm.csv")

    def run_python(*arguments):
        command = [tmp_path / "venv/bin/python", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert str(site_packages) in run_python("-c", "import linkr_dagster; print(linkr_dagster.__file__)")
    for command in (
        "dedupe crm.csv --id id --out direct",
        "init ws --from crm.csv --id id",
        "run -w ws",
        "export entities --out exported -w ws",
    ):
        run_python("venv/bin/linkr", *command.split())
    assert (tmp_path / "exported/golden.csv").read_text() == (tmp_path / "direct/golden.csv").read_text()
