"""Validating the field and source names in a matcher's constraints and survivorship rules."""

from collections.abc import Iterable

from linkr_dagster.engine.resolved_config import ResolvedConfig
from linkr_dagster.errors import LinkrError, describe_unknown_name


def require_fields(resolved_config: ResolvedConfig, names: Iterable[str | None]) -> None:
    for name in names:
        if name is not None and name not in resolved_config.columns:
            raise LinkrError(t"the matcher names an {describe_unknown_name('field', name, resolved_config.columns)}")


def require_sources(resolved_config: ResolvedConfig, names: Iterable[str]) -> None:
    for name in names:
        if name not in resolved_config.sources:
            raise LinkrError(t"the matcher names an {describe_unknown_name('source', name, resolved_config.sources)}")


def require_times(resolved_config: ResolvedConfig, rule: str, setting: str) -> None:
    if not any(source.changed_at for source in resolved_config.sources.values()):
        raise LinkrError(t"{rule} needs `{setting}`, a column of times, because no source declares `changed_at`.")
