"""Files uploaded through a browser. Each is validated before it enters the inbox, so an invalid one leaves no trace."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.connectors.files import SUFFIXES, read_file
from linkr_dagster.errors import LinkrError
from linkr_dagster.ingestion.column_mapping import map_source_rows
from linkr_dagster.ingestion.conventions import apply_conventions
from linkr_dagster.ingestion.pending_uploads import add_pending_upload
from linkr_dagster.ingestion.row_preparation import prepare_rows
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.store import Store

# A file's name as the browser gave it, and its content.
type Upload = tuple[str, BinaryIO]


def add_files(store: Store, source: str, uploads: Sequence[Upload]) -> list[Batch]:
    """Add `uploads` to `source` as batches that are on hold until they are published."""
    if (config := store.workspace.get_source(source)).is_pulled:
        raise LinkrError(t"the source {source} fetches its own records, and takes no files.")
    with _validate_uploads(store, uploads, config, store.batches.list_active_batches([source])) as paths:
        return [add_pending_upload(store, source, path) for path in paths]


@contextmanager
def _validate_uploads(
    store: Store, uploads: Sequence[Upload], config: SourceConfig, earlier_batches: list[Batch]
) -> Iterator[list[Path]]:
    if not uploads:
        raise LinkrError("choose a file first.")
    with store.create_upload_directory() as upload_directory:
        paths = []
        for index, (name, content) in enumerate(uploads):
            path = Path(upload_directory, str(index), sanitize_file_name(name))
            path.parent.mkdir()
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            try:
                rows = read_file(path, config.read)
                source = apply_conventions(config, earlier_batches, rows.data, path.name)
                if prepare_rows(map_source_rows(rows, source.columns, path.name), source, path.name).data.is_empty():
                    raise LinkrError(t"{path.name}: it has no rows that can be taken in.")
            except LinkrError as error:
                raise LinkrError(error.message.replace_text(str(path), path.name)) from None
            paths.append(path)
        yield paths


def sanitize_file_name(name: str) -> str:
    """Return a file name that has no path separators, and that the inbox does not treat as hidden."""
    path = Path(re.sub(r"[^\w ().,+&-]", "_", re.split(r"[/\\]", name)[-1]).lstrip(". "))
    if path.suffix.lower() not in SUFFIXES:
        raise LinkrError(t"{name}: LinkR reads files that end in {', '.join(sorted(SUFFIXES))}.")
    return path.stem.encode()[:150].decode(errors="ignore") + path.suffix
