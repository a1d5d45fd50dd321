"""The FILE and --id arguments that `dedupe` and `init` share."""

from collections.abc import Collection, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.sources import SourceConfig, fold_name, sanitize_name
from linkr_dagster.errors import LinkrError, describe_unknown_name


def parse_file_arguments(arguments: Sequence[str]) -> dict[str, list[Path]]:
    """Parse `FILE` and `SOURCE=FILE`. Unnamed files with the same stem are different sources."""
    paths_by_source: dict[str, list[Path]] = {}
    seen_paths: set[Path] = set()
    for argument in arguments:
        name, is_named, path_text = argument.partition("=")
        if is_named and not Path(argument).exists() and name == sanitize_name(name):
            path = Path(path_text).expanduser()
        else:
            path = Path(argument)
            name = stem = sanitize_name(path.stem)
            suffix = 1
            while fold_name(name) in map(fold_name, paths_by_source):
                suffix += 1
                name = f"{stem}_{suffix}"
        if path.resolve() in seen_paths:
            raise LinkrError(t"{path}: this file is given twice.")
        seen_paths.add(path.resolve())
        paths_by_source.setdefault(name, []).append(path)
    return paths_by_source


def parse_read_options(**options: object) -> ReadOptions:
    if options.get("delimiter") in ("\\t", "tab"):
        options["delimiter"] = "\t"
    return validate_options(ReadOptions, **options)


def validate_options[M: BaseModel](model: type[M], **options: object) -> M:
    try:
        return model.model_validate(options)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise LinkrError(t"--{str(first_error['loc'][0]).replace('_', '-')}: {first_error['msg']}") from None


def build_source_configs(
    names: Collection[str], ids: Sequence[str], duplicate_free: bool, read: ReadOptions
) -> dict[str, SourceConfig]:
    """Parse each of `ids`: `COLUMN,COLUMN` for all sources and `SOURCE=COLUMN,COLUMN` for one."""
    keys: dict[str | None, tuple[str, ...]] = {}
    for argument in ids:
        name, is_named, columns = argument.rpartition("=")
        source = sanitize_name(name) if is_named else None
        if source is not None and source not in names:
            raise LinkrError(t"--id {argument}: {describe_unknown_name('source', name, names)}")
        if source in keys:
            raise LinkrError("--id is given twice for the same files. Write --id SOURCE=COLUMN, or --id A,B for both.")
        keys[source] = tuple(columns.split(","))
    return {
        name: SourceConfig(key=keys.get(name, keys.get(None, ())), duplicate_free=duplicate_free, read=read)
        for name in names
    }
