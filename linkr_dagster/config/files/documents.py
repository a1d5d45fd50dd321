"""Reading and writing YAML, with errors that name the file, the line and the setting."""

import io
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from string.templatelib import Template
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from linkr_dagster.errors import (
    ConfigErrorDetails,
    LinkrError,
    Message,
    describe_missing_setting,
    describe_unknown_name,
    mark_admin_only,
)

type Location = Sequence[str | int]


def load_config[M: BaseModel](path: Path, model: type[M]) -> M:
    """Parse and validate the file at `path`. An empty file yields the defaults of `model`."""
    document = _parse_file(path)
    try:
        return model.model_validate({} if document is None else document)
    except ValidationError as error:
        raise convert_validation_error(path, model, error) from None


def convert_validation_error(
    path: Path, model: type[BaseModel], error: ValidationError, parent_location: Location = ()
) -> LinkrError:
    # A union-typed setting fails once for each member. The deepest error belongs to the intended member, and an
    # unknown key takes precedence, because a misspelling also causes a "missing" error.
    """Convert pydantic's `error` to a `LinkrError`. `parent_location` locates the validated value in the file."""
    errors = error.errors()
    setting_errors = [details for details in errors if details["loc"][:2] == errors[0]["loc"][:2]]
    selected = max(
        setting_errors,
        key=lambda details: (
            details["type"] == "extra_forbidden",
            len(details["loc"]),
            details["type"] == "value_error",
        ),
    )
    return make_located_error(path, (*parent_location, *selected["loc"]), _describe_error(model, selected))


def make_located_error(path: Path, location: Location, message: Template | str) -> LinkrError:
    """Return an error that prefixes `message` with `path`, and with the line and name of the setting at `location`."""
    node, line, names = _parse_file(path), 1, []
    for segment in location:
        if isinstance(node, CommentedMap) and segment in node:
            line = ((node.lc.data or {}).get(segment) or [node.lc.line])[0] + 1
        elif isinstance(node, CommentedSeq) and isinstance(segment, int) and segment < len(node):
            line = node.lc.item(segment)[0] + 1
        else:
            continue
        node = node[segment]
        names.append(str(segment))
    return make_config_error(message, path, line, ".".join(names))


def make_config_error(
    reason: Template | str, path: Path | None = None, line: int | None = None, setting: str = ""
) -> LinkrError:
    """Return an error whose text is `PATH, line N: SETTING: REASON`, and whose message has these as `config_error`."""
    reason = Message.from_template(reason)
    prefix = t"{path}" if path else t""
    if line:
        prefix += t", line {line}" if path else t"line {line}"
    if path or line:
        prefix += t": "
    if setting:
        prefix += t"{setting}: "
    error = LinkrError(prefix + t"{reason}")
    missing_key = reason.config_error.missing_key if reason.config_error else None
    error.message.config_error = ConfigErrorDetails(reason, path, line, setting, missing_key)
    return error


def inherit_config_error(message: str) -> Message:
    """Return the error `message` of another file, as the error of a configuration that depends on that file."""
    inherited = mark_admin_only(t"{message}", t"it depends on another configuration, which has an error.")
    inherited.config_error = message.config_error if isinstance(message, Message) else None
    return inherited


def render_yaml(values: Mapping[str, Any], comment: str = "") -> str:
    """Serialize `values` as YAML under a leading `comment`. Lists of scalars use flow style."""
    text = io.StringIO()
    text.writelines(f"# {line}\n" for line in comment.splitlines())
    if values:
        create_yaml_writer().dump(to_yaml_node(values), text)
    return text.getvalue()


def create_yaml_writer() -> YAML:
    yaml = YAML()
    yaml.width = 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def to_yaml_node(value: Any) -> Any:
    if isinstance(value, Mapping):
        return CommentedMap({key: to_yaml_node(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        items = CommentedSeq(map(to_yaml_node, value))
        if not any(isinstance(item, CommentedMap | CommentedSeq) for item in items):
            items.fa.set_flow_style()
        return items
    return value


def _parse_file(path: Path) -> Any:
    try:
        return YAML().load(path.read_bytes())
    except OSError as error:
        raise make_config_error(t"{error.strerror}", path) from None
    except (YAMLError, ValueError) as error:
        raise convert_syntax_error(error, path) from None


def convert_syntax_error(error: Exception, path: Path | None = None) -> LinkrError:
    """Convert the YAML parser's `error` to a `LinkrError`, with the line number if the parser reports one."""
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    return make_config_error(t"not valid YAML: {problem}", path, mark.line + 1 if mark else None)


def _describe_error(model: type[BaseModel], error: ErrorDetails) -> Template | str:
    location = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            owner = _find_model_at(model, location[:-1])
            return describe_unknown_name("setting", str(location[-1]), owner.model_fields)
        case "literal_error":
            choices = error["ctx"]["expected"].replace(" or ", ", ").split(", ")
            return describe_unknown_name("value", str(error["input"]), (choice.strip("'") for choice in choices))
        case "missing":
            return describe_missing_setting(str(location[-1]))
        case "model_type" | "dict_type":
            return "expected settings written as `name: value`"
        case "tuple_type":
            return "expected a list, such as [a, b]"
        case "string_pattern_mismatch":
            return "a name may hold only letters, digits, _ and -"
        case "value_error" if isinstance(message := next(iter(error["ctx"]["error"].args), None), Message):
            return message
    return error["msg"].removeprefix("Value error, ")


def _find_model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    for segment in location:
        if isinstance(segment, str) and segment in model.model_fields:
            model = _find_model_in(model.model_fields[segment].annotation) or model
    return model


def _find_model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_model_in, typing.get_args(annotation))), None)
