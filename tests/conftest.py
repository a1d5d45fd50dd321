import itertools
import os

import polars as pl
import pytest

from benchmarks.make_people import COLUMNS, Population
from linkr_dagster.cli.main import main
from tests.workspaces import WorkspaceDriver


@pytest.fixture(scope="session")
def customers():
    """Three thousand invented customer records, with a key and their true entity."""
    population = Population(3000, seed=11, noise=1.0)
    rows = [(str(entity), *values) for entity, values in itertools.islice(population.iter_records(), 3000)]
    population.rng.shuffle(rows)
    frame = pl.DataFrame(rows, ["truth", *COLUMNS], orient="row").select(pl.all().replace("", None))
    return frame.select(pl.format("k{}", pl.int_range(pl.len())).alias("id"), pl.all())


@pytest.fixture
def people(customers):
    return customers.drop("truth")


@pytest.fixture
def workspace(tmp_path):
    """A workspace with the keyed source `crm` and the matcher `people`."""
    return WorkspaceDriver(tmp_path / "workspace")


@pytest.fixture
def linkr(capsys, monkeypatch, tmp_path):
    """Run the CLI in this process, in `tmp_path`, and return its output or, with `fails`, its error message."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert bool(exit_info.value.code) == fails, (exit_info.value.code, captured)
        return str(exit_info.value.code) if fails else captured.out + captured.err

    return run_command


@pytest.fixture(scope="session")
def require():
    """Skip a test that lacks an external dependency, except in CI, where that is a failure."""

    def require_dependency(is_available, reason):
        if not is_available:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)

    return require_dependency


@pytest.fixture(scope="session")
def postgres_server(require):
    from tests.postgres import PostgresServer, find_bin_directory

    require(find_bin_directory(), "PostgreSQL's server programs are not installed")
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty database."""
    return postgres_server.create_database()


@pytest.fixture(scope="session")
def mariadb_server(require):
    from tests.mariadb import MariaDbServer, find_server_program

    require(find_server_program(), "MariaDB's server is not installed")
    with MariaDbServer() as server:
        yield server


@pytest.fixture
def mariadb(mariadb_server):
    """The URL of a new, empty database."""
    return mariadb_server.create_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def any_workspace(request, workspace):
    """The workspace, once with each kind of catalog."""
    if request.param == "postgresql":
        workspace.write_file("resources/store.yaml", f"catalog: {request.getfixturevalue('postgres')}\n")
    return workspace
