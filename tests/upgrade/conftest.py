import tarfile
from pathlib import Path

import pytest

from tests.workspaces import WorkspaceDriver

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "0.1.0"


@pytest.fixture
def workspace(fixture_name, tmp_path):
    """A workspace that LinkR 0.1.0 wrote. What that release exported from it is in `tmp_path / "expected"`."""
    with tarfile.open(FIXTURE_DIRECTORY / f"{fixture_name}.tar.xz") as archive:
        archive.extractall(tmp_path)
    return WorkspaceDriver(tmp_path / "workspace")
