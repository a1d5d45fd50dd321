"""The state of one quick start. It is stored beside the uploaded files, and is deleted with them."""

from pydantic import BaseModel

from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.config.sources import SourceConfig

# A file's index and a column's name.
type ColumnId = tuple[int, str]


class PendingColumn(BaseModel):
    name: str
    samples: list[str]
    # Filled and distinct in every row of the file, so that it can be the record key.
    is_unique: bool
    # What a run would use, given the overrides.
    field: str = ""
    semantic_type: SemanticType = "ignore"
    ignore_reason: str = ""
    # Only these reach the YAML. Each `proposed_` value is the one that its override replaced.
    field_override: str | None = None
    proposed_field: str | None = None
    type_override: SemanticType | None = None
    proposed_type: SemanticType | None = None


class PendingFile(BaseModel):
    # Names the file's subdirectory and form controls, and is unchanged when another file is removed.
    index: int
    name: str
    source: str
    read: ReadOptions = ReadOptions()
    # The `ReadOptions` that apply to the file's format.
    option_names: list[str] = []
    sheets: list[str] = []
    # The reader's error, worded for pages. A file that has one has no columns.
    error: str = ""
    notes: list[str] = []
    row_count: int = 0
    rejected_count: int = 0
    key: str | None = None
    columns: list[PendingColumn] = []

    def build_source_config(self) -> SourceConfig:
        return SourceConfig(key=(self.key,) if self.key else (), read=self.read)


class QuickStart(BaseModel):
    token: str
    # A digest that identifies the uploader's session.
    owner: str
    # Incremented by each change, so that a form of an earlier state is not applied to other columns.
    revision: int = 0
    name: str = ""
    files: list[PendingFile]

    def build_matcher_config(self) -> MatcherConfig:
        align = {
            file.source: {column.name: column.field_override for column in file.columns if column.field_override}
            for file in self.files
        }
        return MatcherConfig(
            sources=tuple(file.source for file in self.files),
            align={source: fields for source, fields in align.items() if fields},
            fields={column.field: column.type_override for column in self.list_columns() if column.type_override},
        )

    def index_columns(self) -> dict[ColumnId, PendingColumn]:
        return {(file.index, column.name): column for file in self.files for column in file.columns}

    def list_columns(self) -> list[PendingColumn]:
        return [column for file in self.files for column in file.columns]
