"""Creation of the driver for a `ConnectionConfig`."""

from pathlib import Path

from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.connectors.databases import h2
from linkr_dagster.connectors.databases.driver import Driver
from linkr_dagster.connectors.databases.odbc import OdbcDriver
from linkr_dagster.connectors.databases.sqlite import SqliteDriver
from linkr_dagster.errors import LinkrError


def get_database_file(root: Path, config: ConnectionConfig) -> Path | None:
    """Return the file of an embedded database, or None for a server."""
    kind, name = config.kind, config.database
    if config.url and config.url.partition(":")[0] in ("sqlite", "sqlite+pysqlite"):
        kind, name = "sqlite", config.url.partition(":///")[2].partition("?")[0]
    if kind not in ("sqlite", "h2") or config.host:
        return None
    path = root / Path(name or "").expanduser()
    return path if kind == "sqlite" else path.with_name(path.name.removesuffix(h2.SUFFIX) + h2.SUFFIX)


def connect_driver(root: Path, config: ConnectionConfig, password: str | None) -> Driver:
    driver = _create_driver(root, config, password)
    for sql in driver.dialect.on_connect:
        driver.execute_sql(sql)
    driver.connection.commit()
    return driver


def _create_driver(root: Path, config: ConnectionConfig, password: str | None) -> Driver:
    file = get_database_file(root, config)
    if config.kind == "h2":
        return h2.H2Driver(config, password, root, file)
    if file:
        return SqliteDriver(file)
    if config.kind in ("odbc", "sqlserver"):
        return OdbcDriver(config, password)
    from linkr_dagster.connectors.databases.postgresql import PostgresqlDriver

    if config.kind == "postgresql":
        options = {name: int(value) if isinstance(value, bool) else value for name, value in config.options.items()}
        connection_parameters = {
            "host": config.host,
            "port": config.port,
            "dbname": config.database,
            "user": config.user,
        }
        return PostgresqlDriver({**connection_parameters, **options, "password": password})
    import sqlalchemy as sa

    from linkr_dagster.connectors.databases.alchemy import SqlAlchemyDriver

    try:
        url = sa.make_url(config.url or "").set(password=password)
    except sa.exc.ArgumentError, ValueError:
        raise LinkrError("expected a URL such as mysql+pymysql://USER@HOST/DATABASE.") from None
    if url.drivername in ("postgresql", "postgresql+psycopg2"):
        return PostgresqlDriver({**url.translate_connect_args(username="user", database="dbname"), **url.query})
    return SqlAlchemyDriver(url)
