"""Registries of named functions: comparators, phonetic functions, domains and survivorship strategies.

User-defined functions, from a workspace's module or an entry point, share the registries with the built-in ones.
"""

import hashlib
import importlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from linkr_dagster.errors import LinkrError, describe_unknown_name

_USER_MODULE_NAME = "linkr_functions"
ENTRY_POINT_GROUP = "linkr_dagster.functions"


class Registry[T]:
    """`builtin_module` registers the built-in entries. It is imported on the first look-up."""

    def __init__(self, kind: str, builtin_module: str) -> None:
        self.kind = kind
        self._builtin_module = builtin_module
        self._entries: dict[str, T] = {}
        self._user_defined_names: set[str] = set()

    def add_entry(self, name: str, entry: T, *, is_user_defined: bool = False) -> T:
        if is_user_defined:
            importlib.import_module(self._builtin_module)
            if name in self._entries and name not in self._user_defined_names:
                raise LinkrError(t"the {self.kind} {name!r} is built in. Give yours another name.")
            self._user_defined_names.add(name)
        self._entries[name] = entry
        return entry

    def list_names(self) -> list[str]:
        importlib.import_module(self._builtin_module)
        _load_entry_points()
        return list(self._entries)

    def __contains__(self, name: str) -> bool:
        if name not in self._entries:
            importlib.import_module(self._builtin_module)
        return name in self._entries or name in self.list_names()

    def is_user_defined(self, name: str) -> bool:
        return name in self._user_defined_names

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise LinkrError(describe_unknown_name(self.kind, name, self._entries))
        return self._entries[name]


COMPARATORS: Registry[Any] = Registry("comparator", "linkr_dagster.comparators.builtin")
PHONETICS: Registry[Any] = Registry("phonetic function", "linkr_dagster.comparators.phonetics")
DOMAINS: Registry[Any] = Registry("domain", "linkr_dagster.standardize.domains")
STRATEGIES: Registry[Any] = Registry("strategy", "linkr_dagster.survivorship.strategies")


class FunctionError(LinkrError):
    """A user-defined function raised.

    `values` are its text arguments, which the pipeline uses to identify the record.
    """

    def __init__(self, kind: str, name: str, values: tuple[str, ...], cause: Exception) -> None:
        # The message of `cause` often quotes the arguments, so it counts as a record value too.
        super().__init__(t"the {kind} {name!r} failed on {', '.join(map(repr, values)):record} with {cause!r:record}")
        self.values = values

    def __reduce__(self) -> tuple[Any, ...]:
        """Support pickling, because the error may be raised on a remote worker."""
        return LinkrError.__new__, (type(self), *self.args), self.__dict__


def wrap_user_function[T](kind: str, name: str, function: Callable[..., T]) -> Callable[..., T]:
    """Wrap a user-defined scalar `function`, so that an exception becomes a `FunctionError` with its name and
    arguments.
    """

    def call_function(*arguments: Any, **options: Any) -> T:
        try:
            return function(*arguments, **options)
        except Exception as error:
            raise FunctionError(
                kind, name, tuple(argument for argument in arguments if isinstance(argument, str)), error
            ) from error

    return call_function


def load_functions(path: Path) -> None:
    """Execute the user's module at `path`, unless its source is already loaded."""
    try:
        execute_functions_module(path.resolve(), path.read_bytes())
    except LinkrError as error:
        raise LinkrError(t"{path}: {error}") from None
    except Exception as error:
        raise LinkrError(t"{path}: {type(error).__name__}: {error}") from error


_loaded: dict[str, bytes] = {}


def get_functions_source() -> bytes:
    return _loaded.get("source", b"")


def compute_functions_digest() -> str:
    """Return a hash of the user's module, so that a change to it invalidates the results computed with it."""
    return hashlib.sha256(get_functions_source()).hexdigest()[:16]


def execute_functions_module(path: Path, source: bytes) -> None:
    # One cache entry serves all workspaces, because another workspace's module may have overwritten these names.
    if _loaded.get("source") != source:
        module = sys.modules[_USER_MODULE_NAME] = type(sys)(_USER_MODULE_NAME)
        module.__file__ = str(path)
        exec(compile(source, path, "exec"), module.__dict__)
        _loaded["source"] = source


@cache
def _load_entry_points() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            raise LinkrError(t"the entry point {entry.name!r} failed: {error!r}") from error
