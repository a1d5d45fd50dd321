"""The digests by which reads and deliveries detect a changed configuration or content.

Stored stamps contain them. If one changed between releases, an unchanged table would be read or written again.
"""

import hashlib

from linkr_dagster.config.base import Settings
from linkr_dagster.config.connections import ConnectionConfig, Destination, Selection
from linkr_dagster.config.mapping import Mapped
from linkr_dagster.config.reading import ReadOptions
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.config.targets import TargetConfig

# Each model's serialized name, and the YAML keys that it had in store format 1. Frozen: never add a key.
_SERIALIZED_FORMS: dict[type[Settings], tuple[str, str]] = {
    ConnectionConfig: (
        "ConnectionConfig",
        "description kind host port database user password_env windows_authentication dsn driver url options",
    ),
    Destination: ("Destination", "connection namespace table"),
    Mapped: ("Mapped", "name column type date_order decimal_mark"),
    ReadOptions: ("ReadOptions", "delimiter quote encoding header sheet record start_row start_column limit"),
    Selection: ("Selection", "connection namespace table query"),
    SourceConfig: (
        "SourceConfig",
        "description key mode max_deleted changed_at day_first deleted_flag duplicate_free read columns expectations "
        "dataset database reconcile_hours schedule matcher standardization asset",
    ),
    TargetConfig: (
        "TargetConfig",
        "description active matcher content source standardization file database mode key columns",
    ),
}


def compute_state_digest(*state: object) -> str:
    """Hash `state`, which consists of built-in values and configuration models."""
    return hashlib.sha256(_serialize_state(state).encode()).hexdigest()[:16]


def _serialize_state(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_serialize_state, value))}{',' if len(value) == 1 else ''})"
    if not isinstance(value, Settings):
        return repr(value)
    name, original_keys = _SERIALIZED_FORMS[type(value)]
    # A key added since then counts only where it is set, so that adding it changes no stored digest.
    added_keys = sorted(value.model_dump(exclude_defaults=True).keys() - original_keys.split())
    settings = dict(value)
    items = (f"{key}={_serialize_state(settings[key])}" for key in (*original_keys.split(), *added_keys))
    return f"{name}({', '.join(items)})"
