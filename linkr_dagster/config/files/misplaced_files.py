"""Finding the YAML files of a workspace that `load_workspace` does not read."""

import difflib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from linkr_dagster.config import workspace
from linkr_dagster.config.compute import ComputeConfig
from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.config.expectations import SuiteConfig
from linkr_dagster.config.files import documents
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.profiles import ProfileConfig
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.config.storage import StoreConfig
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.errors import LinkrError, Message

_DIRECTORY_MODELS: dict[Path, type[BaseModel]] = {
    workspace.SOURCES: SourceConfig,
    workspace.MATCHERS: MatcherConfig,
    workspace.STANDARDIZATIONS: StandardizationConfig,
    workspace.PROFILES: ProfileConfig,
    workspace.TARGETS: TargetConfig,
    workspace.CONNECTIONS: ConnectionConfig,
    workspace.SUITES: SuiteConfig,
    workspace.DOMAINS: DomainConfig,
    workspace.DICTIONARIES: Dictionary,
}
_FILE_MODELS: dict[Path, type[BaseModel]] = {
    workspace.STORE_SETTINGS: StoreConfig,
    workspace.COMPUTE_SETTINGS: ComputeConfig,
}
_SUFFIXES = (".yaml", ".yml")


def describe_misplaced_files(root: Path) -> list[Message]:
    """Return an error for each unread YAML file under `assets`, `resources`, or a directory such as `root/sources`.

    Other directories may hold the files of other tools, so a file in `root` counts only if it is a valid
    configuration. Hidden files and directories are skipped.
    """
    directory_names = {name for directory in _DIRECTORY_MODELS for name in directory.parts}
    paths = sorted(path.relative_to(root) for name in directory_names for path in (root / name).rglob("*"))
    paths += sorted(path.relative_to(root) for path in root.iterdir() if _is_configuration(path))
    return [
        Message.from_template(
            t"{root / path}: nothing reads this file. Move it to {_suggest_location(root, path)}, "
            t"or start its name with a dot to have it ignored."
        )
        for path in paths
        if path.suffix.lower() in _SUFFIXES and not _is_loaded(path)
        if not any(name.startswith(".") for name in path.parts)
    ]


def _is_configuration(path: Path) -> bool:
    models = [*_DIRECTORY_MODELS.values()]
    models += [model for location, model in _FILE_MODELS.items() if location.stem == path.stem.lower()]
    if path.suffix.lower() in _SUFFIXES and path.is_file():
        for model in models:
            with suppress(LinkrError):
                # An empty file is valid wherever all settings have defaults, and a root model has no known keys.
                if documents.load_config(path, model).model_fields_set - {"root"}:
                    return True
    return False


def _is_loaded(path: Path) -> bool:
    return path in _FILE_MODELS or (path.parent in _DIRECTORY_MODELS and path.suffix in _SUFFIXES)


def _suggest_location(root: Path, path: Path) -> str:
    """Select among the locations whose model accepts the file, preferring one that resembles its current path."""
    models = {directory / f"{path.stem}.yaml": model for directory, model in _DIRECTORY_MODELS.items()}
    models |= {location: model for location, model in _FILE_MODELS.items() if location.stem == path.stem.lower()}
    locations = [location for location, model in models.items() if _is_valid(root / path, model)] or list(models)
    similar_locations = [
        location
        for location in locations
        if location in _FILE_MODELS or difflib.get_close_matches(location.parent.name, path.parent.parts, cutoff=0.9)
    ]
    return " or ".join(location.as_posix() for location in similar_locations or locations)


def _is_valid(path: Path, model: type[BaseModel]) -> bool:
    try:
        documents.load_config(path, model)
    except LinkrError:
        return False
    return True
