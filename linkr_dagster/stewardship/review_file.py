"""Decisions from a filled-in review.csv."""

from pathlib import Path

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.connectors.files import read_file
from linkr_dagster.connectors.keys import find_column
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.stewardship.actions import VERDICTS, Verdict

_COLUMNS = ("left_source", "left_id", "right_source", "right_id", "decision")


def read_decisions(path: Path) -> list[tuple[str, str, Verdict]]:
    """Return the pairs whose `decision` is not empty. Case is ignored, and a space may replace the hyphen."""
    rows = read_file(path, ReadOptions())
    for line, reason, _ in rows.rejected.iter_rows():
        raise LinkrError(t"{path}, line {line}: {reason}")
    columns = [find_column(name, rows.data, str(path), "column") for name in _COLUMNS]
    decisions = []
    for line, (left_source, left, right_source, right, text) in zip(rows.lines, rows.data[columns].rows(), strict=True):
        if normalized_text := "-".join((text or "").lower().replace("_", " ").split()):
            if (verdict := next((choice for choice in VERDICTS if choice == normalized_text), None)) is None:
                raise LinkrError(t"{path}, line {line}: {describe_unknown_name('decision', text, VERDICTS)}")
            decisions.append((f"{left_source}:{left}", f"{right_source}:{right}", verdict))
    if not decisions:
        raise LinkrError(t"{path}: no decision is filled in. Write one of: {', '.join(VERDICTS)}.")
    return decisions
