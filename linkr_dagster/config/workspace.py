"""A workspace: a directory of YAML files, an inbox and a store."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from linkr_dagster.config.compute import ComputeConfig
from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.config.expectations import SuiteConfig
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.profiles import ProfileConfig
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.config.storage import StoreConfig
from linkr_dagster.config.targets import TargetConfig
from linkr_dagster.errors import LinkrError, describe_unknown_config

SOURCES = Path("assets", "sources")
MATCHERS = Path("assets", "matchers")
STANDARDIZATIONS = Path("assets", "standardizations")
PROFILES = Path("assets", "profiles")
TARGETS = Path("assets", "targets")
CONNECTIONS = Path("resources", "connections")
SUITES = Path("resources", "expectations")
DOMAINS = Path("resources", "domains")
DICTIONARIES = Path("resources", "dictionaries")
FUNCTIONS = Path("resources", "functions.py")
STORE_DIRECTORY_NAME = ".linkr"
DEFAULT_DATABASE = "database/default.sqlite"
COMPUTE_SETTINGS = Path("resources", "compute.yaml")
STORE_SETTINGS = Path("resources", "store.yaml")


@dataclass(frozen=True)
class Workspace:
    root: Path
    sources: Mapping[str, SourceConfig]
    matchers: Mapping[str, MatcherConfig]
    standardizations: Mapping[str, StandardizationConfig]
    profiles: Mapping[str, ProfileConfig]
    targets: Mapping[str, TargetConfig]
    connections: Mapping[str, ConnectionConfig]
    suites: Mapping[str, SuiteConfig]
    store: StoreConfig
    compute: ComputeConfig
    # Error messages by file. An error disables only its file and the configurations that depend on it.
    problems: Mapping[Path, str]

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def dagster_home(self) -> Path:
        return self.root / "dagster_home"

    def get_source(self, name: str) -> SourceConfig:
        return self._get_by_name("source", SOURCES, self.sources, name)

    def get_matcher(self, name: str) -> MatcherConfig:
        return self._get_by_name("matcher", MATCHERS, self.matchers, name)

    def get_standardization(self, name: str) -> StandardizationConfig:
        return self._get_by_name("standardized table", STANDARDIZATIONS, self.standardizations, name)

    def get_profile(self, name: str) -> ProfileConfig:
        return self._get_by_name("profile", PROFILES, self.profiles, name)

    def get_target(self, name: str) -> TargetConfig:
        return self._get_by_name("target", TARGETS, self.targets, name)

    def get_connection(self, name: str) -> ConnectionConfig:
        return self._get_by_name("connection", CONNECTIONS, self.connections, name)

    def get_suite(self, name: str) -> SuiteConfig:
        return self._get_by_name("suite", SUITES, self.suites, name)

    def get_config(self, kind: str, name: str) -> Any:
        """Return the configuration `name` of `kind`, such as "source". Raise `LinkrError` if unknown or invalid."""
        getters = {
            "connection": self.get_connection,
            "suite": self.get_suite,
            "source": self.get_source,
            "standardization": self.get_standardization,
            "matcher": self.get_matcher,
            "profile": self.get_profile,
            "target": self.get_target,
        }
        return getters[kind](name)

    def get_configs_by_kind(self) -> dict[str, Mapping[str, Any]]:
        """Return the valid configurations, by kind and then by name."""
        return {
            "connection": self.connections,
            "suite": self.suites,
            "source": self.sources,
            "standardization": self.standardizations,
            "matcher": self.matchers,
            "profile": self.profiles,
            "target": self.targets,
        }

    def drop_config(self, kind: str, name: str) -> Self:
        """Return a copy of the workspace without the configuration `name` of `kind`."""
        configs = self.get_configs_by_kind()
        configs[kind] = {other_name: config for other_name, config in configs[kind].items() if other_name != name}
        return replace(
            self,
            connections=configs["connection"],
            suites=configs["suite"],
            sources=configs["source"],
            standardizations=configs["standardization"],
            matchers=configs["matcher"],
            profiles=configs["profile"],
            targets=configs["target"],
        )

    def find_config_path(self, directory: Path, name: str) -> Path:
        return min((self.root / directory).glob(f"{name}.y*ml"), default=self.root / directory / f"{name}.yaml")

    def check_output_path(self, path: Path) -> None:
        """Raise `LinkrError` if `path` is within the inbox, the configuration directories or the store."""
        for reserved_directory in (
            self.inbox,
            *(self.root / name for name in ("assets", "resources", STORE_DIRECTORY_NAME)),
        ):
            if path.resolve().is_relative_to(reserved_directory.resolve()):
                raise LinkrError(t"cannot write to {path}: the files in {reserved_directory} are the workspace's own.")

    def raise_first_error(self) -> None:
        """Raise the first configuration error, if there is one."""
        for message in self.problems.values():
            raise LinkrError(message)

    def _get_by_name[M](self, kind: str, directory: Path, configs: Mapping[str, M], name: str) -> M:
        for path, message in self.problems.items():
            if path.parent == self.root / directory and path.stem == name:
                raise LinkrError(message)
        if name not in configs:
            raise LinkrError(describe_unknown_config(kind, name, configs))
        return configs[name]
