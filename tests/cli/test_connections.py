import io
import sqlite3

import pytest

from tests.postgres import PASSWORD, PASSWORD_ROLE


@pytest.fixture
def connection(linkr, workspace):
    return lambda *arguments, **options: linkr("connection", *arguments, "-w", workspace.root, **options)


def test_the_default_connection_needs_no_configuration(connection, workspace):
    assert "SQLite" in connection("test", "default")
    assert (workspace.root / "database/.gitignore").read_text() == "*\n"
    sqlite3.connect(workspace.root / "database/default.sqlite").execute(
        "create table people (born date)"
    ).connection.close()
    assert "people  table" in connection("browse", "default")
    assert "born    date" in connection("browse", "default", "people").lower()
    assert "built in" in connection("remove", "default", fails=True)


def test_a_password_is_tested_stored_separately_and_removed(connection, workspace, postgres_server, monkeypatch):
    server_arguments = [
        "--kind",
        "postgresql",
        "--host",
        "127.0.0.1",
        "--port",
        postgres_server.port,
        "--database",
        "postgres",
    ]
    add_arguments, secret_path = (
        ["add", "crm", *server_arguments, "--user", PASSWORD_ROLE],
        workspace.root / "resources/secrets/crm",
    )
    monkeypatch.setattr("sys.stdin", io.StringIO(f"wrong\n{PASSWORD}\n"))
    assert "authentication failed" in connection(*add_arguments, "--ask-password", fails=True)
    assert not (workspace.root / "resources").exists()
    assert "PostgreSQL" in connection(*add_arguments, "--ask-password")
    assert [path for path in workspace.root.rglob("*") if path.is_file() and PASSWORD in path.read_text()] == [
        secret_path
    ]
    assert (secret_path.stat().st_mode & 0o777, secret_path.with_name(".gitignore").read_text()) == (0o600, "*\n")
    assert "already" in connection("add", "CRM", *server_arguments, fails=True)
    assert "PostgreSQL" in connection(*add_arguments, "--replace", "--description", "Sales")
    assert "Sales" in connection("list")
    assert "no password" in connection(*add_arguments, "--replace", "--option", "sslmode=disable", fails=True)
    secret_path.chmod(0o644)
    assert "chmod 600" in connection("test", "crm", fails=True)
    dependent_config = workspace.write_file("assets/profiles/p.yaml", "database: {connection: crm, table: t}\n")
    assert "profile 'p' uses" in connection("remove", "crm", fails=True)
    dependent_config.unlink()
    connection("remove", "crm")
    assert not secret_path.exists()
    assert "unknown connection" in connection("test", "crm", fails=True)


def test_a_url_takes_its_password_from_the_environment(connection, postgres_server, monkeypatch):
    url = postgres_server.get_url("postgres").replace("linkr@", f"{PASSWORD_ROLE}@")
    connection("add", "crm", "--kind", "url", "--url", url, "--password-env", "CRM_PASSWORD", "--no-test")
    assert "is not set" in connection("test", "crm", fails=True)
    monkeypatch.setenv("CRM_PASSWORD", PASSWORD)
    assert "PostgreSQL" in connection("test", "crm")


@pytest.mark.parametrize(
    "text",
    [
        "kind: postgresql\ndatabase: d\npassword: hunter2",
        "kind: url\nurl: postgresql://u:hunter2@h/d",
        "kind: url\nurl: postgresql://u@h/d?password=hunter2",
        "kind: url\nurl: mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2",
        "kind: odbc\ndsn: d\noptions: {PWD: hunter2}",
        "kind: odbc\ndsn: d;Pwd=hunter2",
    ],
)
def test_a_password_in_yaml_is_rejected_and_not_printed(connection, workspace, text):
    workspace.write_file("resources/connections/crm.yaml", text)
    for output in (connection("test", "crm", fails=True), connection("list")):
        assert "does not belong in YAML" in output
        assert "hunter2" not in output
