"""The kinds of YAML file that a workspace holds."""

from dataclasses import dataclass
from pathlib import Path

from linkr_dagster.config import workspace
from linkr_dagster.config.base import Settings
from linkr_dagster.config.connections import ConnectionConfig
from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.config.expectations import SuiteConfig
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.profiles import ProfileConfig
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.config.targets import TargetConfig


@dataclass(frozen=True)
class ConfigKind:
    name: str
    plural: str
    directory: Path
    model: type[Settings]
    purpose: str

    def list_names(self, root: Path) -> list[str]:
        """Return the stems of all YAML files of this kind under `root`, valid or not."""
        return sorted({path.stem for path in (root / self.directory).glob("[!.]*.y*ml")})


KINDS = {
    kind.name: kind
    for kind in (
        ConfigKind(
            "matcher", "matchers", workspace.MATCHERS, MatcherConfig, "Finds duplicates and keeps golden records"
        ),
        ConfigKind("source", "sources", workspace.SOURCES, SourceConfig, "Takes in files or a database table"),
        ConfigKind(
            "standardization",
            "standardizations",
            workspace.STANDARDIZATIONS,
            StandardizationConfig,
            "Adds cleaned columns to a source",
        ),
        ConfigKind("profile", "profiles", workspace.PROFILES, ProfileConfig, "Describes the values of each column"),
        ConfigKind("target", "targets", workspace.TARGETS, TargetConfig, "Delivers results to a file or a table"),
        ConfigKind("connection", "connections", workspace.CONNECTIONS, ConnectionConfig, "Reaches a database"),
        ConfigKind("suite", "suites", workspace.SUITES, SuiteConfig, "Checks each arriving batch"),
        ConfigKind("domain", "domains", workspace.DOMAINS, DomainConfig, "Cleans one kind of value"),
        ConfigKind("dictionary", "dictionaries", workspace.DICTIONARIES, Dictionary, "Lists synonyms and stop words"),
    )
}
KINDS_BY_PLURAL = {kind.plural: kind for kind in KINDS.values()}
