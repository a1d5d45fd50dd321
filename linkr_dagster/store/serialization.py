"""Serializing the store's pydantic models. Each field declares its stored name as an alias, so it can be renamed."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter

# Validators are built on first use, to keep start-up fast.
STORED_MODEL_CONFIG = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True)
_ADAPTERS: dict[type, TypeAdapter[Any]] = {}


def get_adapter[T](model_type: type[T]) -> TypeAdapter[T]:
    if model_type not in _ADAPTERS:
        _ADAPTERS[model_type] = TypeAdapter(model_type)
    return _ADAPTERS[model_type]


def serialize_model(model: object) -> Any:
    """Return builtin containers for `json.dumps`, which unlike pydantic's encoder accepts lone surrogates."""
    return get_adapter(type(model)).dump_python(model, by_alias=True)


def deserialize_model[T](model_type: type[T], document: object) -> T:
    return get_adapter(model_type).validate_python(document)
