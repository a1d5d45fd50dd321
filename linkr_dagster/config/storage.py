"""The location of a workspace's catalog, and the retention of earlier runs."""

from urllib.parse import parse_qs, urlsplit

from pydantic import Field, field_validator

from linkr_dagster.config.base import Settings


class StoreConfig(Settings):
    keep_runs: int = Field(5, ge=1, description="The number of earlier runs that can be rolled back to.")
    catalog: str | None = Field(None, description="A postgresql:// URL. By default the catalog is a SQLite file.")

    @field_validator("catalog")
    @classmethod
    def _validate_catalog_url(cls, url: str | None) -> str | None:
        if url is not None:
            parsed_url = urlsplit(url)
            if parsed_url.scheme != "postgresql":
                raise ValueError("expected a URL such as postgresql://USER@HOST/DATABASE")
            if parsed_url.password or "password" in parse_qs(parsed_url.query):
                raise ValueError("a password does not belong in YAML. Set PGPASSWORD, or use ~/.pgpass")
        return url
