"""The report: a self-contained page with a result's statistics, warnings and sample entities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from linkr_dagster.config.summary import Summary
from linkr_dagster.reporting import charts
from linkr_dagster.reporting.pages import create_template_environment

_MAX_SAMPLE_RECORDS = 4
_MAX_SAMPLE_FIELDS = 16


@dataclass(frozen=True)
class LoadSummary:
    source: str
    file: str
    read: int
    staged: int
    rejected: int


@dataclass(frozen=True)
class FieldSummary:
    """`agreement` and `disagreement` are in bits, and None for a field that is not compared."""

    name: str
    semantic_type: str
    reason: str = ""
    agreement: float | None = None
    disagreement: float | None = None
    placeholders: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Thresholds:
    match: float
    review: float
    cut: float


@dataclass(frozen=True)
class SampleRecord:
    source: str
    id: str
    is_master: bool
    score: float | None
    values: Mapping[str, str | None]


@dataclass(frozen=True)
class Sample:
    """A sample entity. `records` holds all its records: the page shows the first few and counts the rest."""

    id: str
    golden: Mapping[str, str | None]
    records: Sequence[SampleRecord]


@dataclass(frozen=True)
class Report:
    name: str
    summary: Summary
    loads: Sequence[LoadSummary]
    review: int
    fields: Sequence[FieldSummary]
    keys: Sequence[Sequence[str]]
    thresholds: Thresholds
    notes: Sequence[str]
    samples: Sequence[Sample]
    # A description of each rule; empty for a learned matcher.
    rules: Sequence[str] = ()
    # For each field, the column of each source that feeds it.
    alignment: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    scorer_explanation: str | None = None


@dataclass(frozen=True)
class _Excerpt:
    records: list[SampleRecord]
    fields: list[str]
    omitted_record_count: int
    omitted_field_count: int


def _build_excerpt(sample: Sample) -> _Excerpt:
    """Truncate `sample` to fit the page, preferring the master record and the fields whose values differ."""
    records = sorted(sample.records, key=lambda record: not record.is_master)[:_MAX_SAMPLE_RECORDS]
    distinct_values = {
        name: {golden, *(record.values.get(name) for record in records)} for name, golden in sample.golden.items()
    }
    non_null_fields = [name for name, values in distinct_values.items() if any(values)]
    selected_fields = set(
        sorted(non_null_fields, key=lambda name: len(distinct_values[name]) == 1)[:_MAX_SAMPLE_FIELDS]
    )
    fields = [name for name in non_null_fields if name in selected_fields]
    return _Excerpt(records, fields, len(sample.records) - len(records), len(non_null_fields) - len(fields))


def read_stylesheet() -> str:
    return files(__package__).joinpath("templates/linkr.css").read_text(encoding="utf-8")


def render_report(report: Report) -> str:
    """Render `report` as HTML. The page has no script and no timestamp, so the output is deterministic."""
    return (
        create_template_environment()
        .get_template("report.html")
        .render(report=report, stylesheet=read_stylesheet(), charts=charts, build_excerpt=_build_excerpt)
    )
