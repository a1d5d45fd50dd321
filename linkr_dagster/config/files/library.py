"""Domains and dictionaries that several files share, and loading a file that may use them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.config.files import documents
from linkr_dagster.config.files.name_checks import (
    check_base_cycles,
    check_functions,
    has_user_functions,
    iter_name_references,
)
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.registries import compute_functions_digest


@dataclass(frozen=True)
class SharedResources:
    domains: Mapping[str, DomainConfig] = field(default_factory=dict)
    dictionaries: Mapping[str, Dictionary] = field(default_factory=dict)
    # The error message of each invalid shared file, by kind and name.
    errors: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def resolve_config[C: (MatcherConfig, StandardizationConfig)](self, path: Path, config: C) -> C:
        """Validate the names in `config` and inline the shared domains and dictionaries that it uses.

        The result is self-contained, so a version can store it.
        """
        domains: dict[str, DomainConfig] = dict(config.domains)
        dictionaries: dict[str, Dictionary] = dict(config.dictionaries)
        pending = list(iter_name_references(config))
        for kind, name, _ in pending:
            if kind == "domain" and name not in domains and name in self.domains:
                domains[name] = self.domains[name]
                pending += iter_name_references(domains[name])
            elif kind == "dictionary" and name not in dictionaries and name in self.dictionaries:
                dictionaries[name] = self.dictionaries[name]
            elif (kind, name) in self.errors:
                raise LinkrError(documents.inherit_config_error(self.errors[kind, name]))
        check_functions(path, config, [*domains, *self.domains], [*dictionaries, *self.dictionaries])
        config = config.model_copy(update={"domains": domains, "dictionaries": dictionaries})
        check_base_cycles(path, domains)
        if isinstance(config, MatcherConfig) and has_user_functions(config):
            return config.model_copy(update={"functions": compute_functions_digest()})
        return config


def load_matcher(path: Path) -> MatcherConfig:
    """Load a matcher file that belongs to no workspace."""
    return SharedResources().resolve_config(path, documents.load_config(path, MatcherConfig))
