"""A test driver for a workspace, which calls the ingestion and resolution functions directly."""

import polars as pl

from linkr_dagster.config.files import documents
from linkr_dagster.config.files.loading import load_workspace


def read_text_csv(path):
    return pl.read_csv(path, infer_schema=False)


def group_ids_by_entity(clusters):
    """Return the entities of a clusters.csv table as sets of record ids."""
    return {frozenset(ids) for ids in clusters.group_by("entity_id").agg("id")["id"].to_list()}


class WorkspaceDriver:
    def __init__(self, root):
        self.root = root
        self._previous_store = None
        if not (root / "assets").exists():
            self.write_source("crm", key="id")
            self.write_matcher(sources=["crm"])
        self.inbox_file_count = len(list(root.glob("inbox/*/*")))

    def write_source(self, name, **settings):
        self.write_file(f"assets/sources/{name}.yaml", documents.render_yaml(settings))

    def write_matcher(self, name="people", **settings):
        self.write_file(f"assets/matchers/{name}.yaml", documents.render_yaml(settings))

    def write_file(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)
        return self.root / path

    @property
    def store(self):
        from linkr_dagster.store.store import Store

        store = Store(load_workspace(self.root))
        # Each access opens a new store, as a command does, so close the previous one's connections.
        if self._previous_store:
            self._previous_store.engine.dispose()
        self._previous_store = store
        return store

    @property
    def head(self):
        return self.store.get_results("people").require_head()

    def create_steward(self, **options):
        from linkr_dagster.stewardship.actions import Steward

        return Steward(self.store.get_results("people"), "runa", **options)

    def get_groups(self):
        return group_ids_by_entity(self.get_clusters())

    def add_inbox_file(self, rows, source="crm", name=None):
        self.inbox_file_count += 1
        text = rows if isinstance(rows, str) else rows.write_csv()
        return self.write_file(f"inbox/{source}/{name or f'{self.inbox_file_count:04}.csv'}", text)

    def stage_inbox(self):
        from linkr_dagster.ingestion.arrivals import discover_files, list_waiting_batches
        from linkr_dagster.ingestion.staging import stage_batch

        store = self.store
        for source in store.workspace.sources:
            discover_files(store, source)
            for batch in list_waiting_batches(store, source):
                stage_batch(store, batch.id)

    def run_pipeline(self, rows=None, source="crm", **options):
        from linkr_dagster.resolution.run import RunOptions, run_matcher

        if rows is not None:
            self.add_inbox_file(rows, source)
        self.stage_inbox()
        return run_matcher(self.store, "people", RunOptions(**options))

    def get_outcome(self):
        from linkr_dagster.resolution.published_outcome import read_published_outcome

        return read_published_outcome(self.store, "people")

    def get_clusters(self):
        return self.get_outcome().clusters_table

    def get_entity_id(self, key):
        return self.get_clusters().filter(id=key)["entity_id"].item()

    def get_values(self, column):
        """Return the value of `column` in each current record, by record key."""
        return dict(self.get_outcome().records[["linkr:key", column]].iter_rows())
