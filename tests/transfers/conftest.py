import pytest
import sqlalchemy as sa

from linkr_dagster.config.files import documents
from linkr_dagster.transfers.delivery import deliver_target

PEOPLE = "id,name,email\n1,Runa Osk,runa@x.org\n2,Joren Maas,joren@x.org\n3,Ilse Tarn,ilse@x.org\n"


class TargetFixture:
    """A workspace whose connection `db` leads to an empty database."""

    def __init__(self, workspace, kind, url):
        self.workspace, self.kind = workspace, kind
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        self.write_connection(url)
        workspace.write_matcher(sources=["crm"], rules=[{"fields": [{"field": "name"}]}])

    def write_connection(self, url):
        self.workspace.write_file("resources/connections/db.yaml", documents.render_yaml({"kind": "url", "url": url}))

    def load_people(self):
        self.workspace.run_pipeline(PEOPLE)

    def write_target(self, name="out", table="dest", **settings):
        settings |= {} if "file" in settings else {"database": {"connection": "db", "table": table}}
        settings |= {} if "source" in settings else {"matcher": settings.get("matcher", "people")}
        self.workspace.write_file(f"assets/targets/{name}.yaml", documents.render_yaml(settings))

    def deliver_target(self, name="out"):
        return deliver_target(self.workspace.store, name)

    def execute_sql(self, *statements):
        """Return the sorted rows of the last statement."""
        with self.engine.begin() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement)
            return sorted(map(tuple, result), key=repr) if result.returns_rows else None

    def get_primary_key(self, table="dest"):
        return sa.inspect(self.engine).get_pk_constraint(table)["constrained_columns"]


@pytest.fixture(params=["postgres", "mariadb"])
def target(request, workspace):
    url = (
        f"sqlite:///{workspace.write_file('db.sqlite', '')}"
        if request.param == "sqlite"
        else request.getfixturevalue(request.param)
    )
    return TargetFixture(workspace, request.param, url)
