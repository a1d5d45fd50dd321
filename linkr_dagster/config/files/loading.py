"""Loading a workspace's YAML files. An error is recorded against its file, so that the other files still load."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from linkr_dagster.config.compute import ComputeConfig
from linkr_dagster.config.connections import DEFAULT_CONNECTION, ConnectionConfig
from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.config.expectations import SuiteConfig
from linkr_dagster.config.files import documents
from linkr_dagster.config.files.dependencies import invalidate_broken_references
from linkr_dagster.config.files.library import SharedResources
from linkr_dagster.config.files.name_checks import check_functions, check_names_exist
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.profiles import ProfileConfig
from linkr_dagster.config.sources import SourceConfig, fold_name, validate_name
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.config.storage import StoreConfig
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.config.workspace import (
    COMPUTE_SETTINGS,
    CONNECTIONS,
    DEFAULT_DATABASE,
    DICTIONARIES,
    DOMAINS,
    FUNCTIONS,
    MATCHERS,
    PROFILES,
    SOURCES,
    STANDARDIZATIONS,
    STORE_SETTINGS,
    SUITES,
    TARGETS,
    Workspace,
)
from linkr_dagster.errors import LinkrError, add_cli_hint, describe_unknown_name
from linkr_dagster.registries import load_functions


def load_workspace(root: Path | str) -> Workspace:
    root = Path(root).resolve()
    if not (root / "assets").is_dir():
        raise LinkrError(
            add_cli_hint(t"{root} is not a workspace: it has no assets directory.", t"`linkr init` makes one.")
        )
    problems: dict[Path, str] = {}
    sources = _load_by_name(root / SOURCES, SourceConfig, problems)
    shared_resources = _load_shared_resources(root, problems)
    matchers = _load_with_resources(root / MATCHERS, MatcherConfig, sources, shared_resources, problems)
    standardizations = _load_with_resources(
        root / STANDARDIZATIONS, StandardizationConfig, sources, shared_resources, problems
    )
    store, compute = (
        _load_optional_file(root / STORE_SETTINGS, StoreConfig),
        _load_optional_file(root / COMPUTE_SETTINGS, ComputeConfig),
    )
    profiles = _load_by_name(root / PROFILES, ProfileConfig, problems)
    targets = _load_by_name(root / TARGETS, TargetConfig, problems)
    connections = _load_by_name(root / CONNECTIONS, ConnectionConfig, problems)
    connections.setdefault(DEFAULT_CONNECTION, ConnectionConfig(kind="sqlite", database=DEFAULT_DATABASE))
    suites = _load_by_name(root / SUITES, SuiteConfig, problems)
    workspace = Workspace(
        root, sources, matchers, standardizations, profiles, targets, connections, suites, store, compute, problems
    )
    return invalidate_broken_references(workspace)


def _load_optional_file[M: BaseModel](path: Path, model: type[M]) -> M:
    return documents.load_config(path, model) if path.exists() else model()


def _load_by_name[M: BaseModel](directory: Path, model: type[M], problems: dict[Path, str]) -> dict[str, M]:
    return {path.stem: config for path, config in _load_directory(directory, model, problems).items()}


def _load_directory[M: BaseModel](directory: Path, model: type[M], problems: dict[Path, str]) -> dict[Path, M]:
    loaded: dict[Path, M] = {}
    for path in sorted([*directory.glob("[!.]*.yaml"), *directory.glob("[!.]*.yml")]):
        try:
            _validate_file_name(path)
            if colliding_path := next(
                (loaded_path for loaded_path in loaded if fold_name(loaded_path.stem) == fold_name(path.stem)), None
            ):
                raise documents.make_config_error(
                    t"its name differs from that of {colliding_path.name} only in case, _ or -", path
                )
            loaded[path] = documents.load_config(path, model)
        except LinkrError as error:
            problems[path] = error.message
    return loaded


def _load_shared_resources(root: Path, problems: dict[Path, str]) -> SharedResources:
    if (root / FUNCTIONS).exists():
        try:
            load_functions(root / FUNCTIONS)
        except LinkrError as error:
            problems[root / FUNCTIONS] = error.message
    dictionaries = _load_by_name(root / DICTIONARIES, Dictionary, problems)
    domains = _load_directory(root / DOMAINS, DomainConfig, problems)
    for path, domain in domains.items():
        try:
            check_functions(path, domain, [domain_path.stem for domain_path in domains], dictionaries)
        except LinkrError as error:
            problems[path] = error.message
    kinds = {root / SOURCES: "source", root / DOMAINS: "domain", root / DICTIONARIES: "dictionary"}
    errors = {(kinds.get(path.parent, ""), path.stem): message for path, message in problems.items()}
    return SharedResources(
        {path.stem: domain for path, domain in domains.items() if path not in problems}, dictionaries, errors
    )


def _load_with_resources[C: (MatcherConfig, StandardizationConfig)](
    directory: Path,
    model: type[C],
    sources: Mapping[str, SourceConfig],
    shared_resources: SharedResources,
    problems: dict[Path, str],
) -> dict[str, C]:
    loaded = {}
    for path, config in _load_directory(directory, model, problems).items():
        try:
            resolved = shared_resources.resolve_config(path, config)
            check_names_exist(path, config, "source", sources)
            if isinstance(config, MatcherConfig):
                _check_matcher(path, config, sources)
            loaded[path.stem] = resolved
        except LinkrError as error:
            # If the user's module failed to load, its names are unknown, so report that error as the cause.
            problems[path] = shared_resources.errors.get(("", FUNCTIONS.stem), error.message)
    return loaded


def _check_matcher(path: Path, matcher: MatcherConfig, sources: Mapping[str, SourceConfig]) -> None:
    if not matcher.sources:
        raise documents.make_located_error(path, ["sources"], "a matcher needs at least one source")
    for index, name in enumerate(matcher.sources):
        if name in matcher.sources[:index]:
            raise documents.make_located_error(path, ["sources", index], t"{name!r} is listed twice")
    check_names_exist(path, matcher, "source", matcher.sources)
    for name in matcher.align:
        if name not in matcher.sources:
            raise documents.make_located_error(
                path, ["align", name], describe_unknown_name("source", name, matcher.sources)
            )
    if (link := matcher.link) and link.on_no_match == "create" and len(sources[link.reference].key) != 1:
        raise documents.make_located_error(
            path, ["link", "on_no_match"], t"{link.reference!r} needs a key of one column"
        )


def _validate_file_name(path: Path) -> None:
    try:
        validate_name(path.stem)
    except LinkrError as error:
        raise documents.make_config_error(t"{error}", path) from None
