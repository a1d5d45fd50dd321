"""The template environment that all pages share."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from linkr_dagster import formatting


def create_template_environment(*packages: str) -> Environment:
    """Create an autoescaping Jinja environment that searches `packages` for templates, and then this package."""
    jinja_environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja_environment.filters.update(formatting.FILTERS)
    return jinja_environment
