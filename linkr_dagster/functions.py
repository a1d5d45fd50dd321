"""Decorators that make a Python function usable in YAML under its own name."""

from collections.abc import Callable
from typing import Any

from linkr_dagster.comparators.comparator import register_comparator
from linkr_dagster.comparators.phonetics import register_phonetic
from linkr_dagster.standardize.domains import register_domain
from linkr_dagster.survivorship.strategies import register_strategy


def _make_decorator[F: Callable[..., Any]](register: Callable[[str, Any], None]) -> Callable[[F], F]:
    def register_function(function: F) -> F:
        register(function.__name__, function)
        return function

    return register_function


comparator = _make_decorator(register_comparator)
phonetic = _make_decorator(register_phonetic)
domain = _make_decorator(register_domain)
strategy = _make_decorator(register_strategy)
