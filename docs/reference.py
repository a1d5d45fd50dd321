"""Write the reference pages from the code: python docs/reference.py. A test fails while they are out of date."""

import json
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel
from typer.core import TyperGroup

from linkr_dagster.cli.main import app
from linkr_dagster.config.files.json_schemas import MODELS
from linkr_dagster.config.files.kinds import KINDS

_GENERATED_NOTE = "<!-- Written by docs/reference.py. -->"


def iter_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from iter_models(argument)


def iter_choices(annotation: Any) -> Iterator[str]:
    for argument in typing.get_args(annotation):
        yield from [argument] if typing.get_origin(annotation) is typing.Literal else iter_choices(argument)


def list_models() -> list[type[BaseModel]]:
    models = list(MODELS.values())
    for model in models:
        nested = (
            nested_model for field in model.model_fields.values() for nested_model in iter_models(field.annotation)
        )
        models += [nested_model for nested_model in dict.fromkeys(nested) if nested_model not in models]
    return models


def render_settings_page() -> str:
    files = {MODELS[name]: f"resources/{name}.yaml" for name in MODELS.keys() - KINDS.keys()}
    files |= {kind.model: f"{kind.directory.as_posix()}/NAME.yaml" for kind in KINDS.values()}
    lines = ["# YAML reference", "", _GENERATED_NOTE, "", "A list of names may be written as its one item."]
    for model in list_models():
        lines += ["", f"## {model.__name__}", "", *([f"`{files[model]}`", ""] if model in files else [])]
        lines += ["| Setting | Default | Meaning |", "|---|---|---|"]
        for name, field in model.model_fields.items():
            if name == "functions":
                continue
            has_default = (
                not field.is_required() and not field.default_factory and field.default not in (None, "", (), {})
            )
            default = "required" if field.is_required() else f"`{json.dumps(field.default)}`" if has_default else ""
            annotations = [f"`{choice}`" for choice in iter_choices(field.annotation)]
            annotations += [
                f"[{nested_model.__name__}](#{nested_model.__name__.lower()})"
                for nested_model in iter_models(field.annotation)
            ]
            lines.append(
                f"| `{name}` | {default} | {field.description or ''} {', '.join(dict.fromkeys(annotations))} |"
            )
    return "\n".join(lines).replace("  |", " |") + "\n"


def iter_commands(group: Any = None, path: str = "linkr") -> Iterator[tuple[str, Any]]:
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from (
            iter_commands(command, f"{path} {name}")
            if isinstance(command, TyperGroup)
            else [(f"{path} {name}", command)]
        )


def render_commands_page() -> str:
    lines = [
        "# Command reference",
        "",
        _GENERATED_NOTE,
        "",
        "A command that takes `-w DIR` works on that workspace, by default the current directory.",
    ]
    for path, command in iter_commands():
        visible_parameters = [parameter for parameter in command.params if not parameter.hidden]
        arguments = [
            parameter.metavar or parameter.name.upper()
            for parameter in visible_parameters
            if parameter.param_type_name == "argument"
        ]
        options = [parameter for parameter in visible_parameters if parameter.param_type_name == "option"]
        workspace_option = ["[-w DIR]"] * any("-w" in parameter.opts for parameter in options)
        lines += [
            "",
            f"## {path}",
            "",
            f"`{' '.join([path, *arguments, *workspace_option])}`",
            "",
            " ".join(command.help.split()),
        ]
        if options := [option for option in options if "-w" not in option.opts]:
            lines += ["", "| Option | Meaning |", "|---|---|"]
            lines += [
                f"| `{' / '.join([*option.opts, *option.secondary_opts])}` | {option.help or ''} |"
                for option in options
            ]
    return "\n".join(lines) + "\n"


PAGES = {"settings.md": render_settings_page, "commands.md": render_commands_page}

if __name__ == "__main__":
    for page, render_page in PAGES.items():
        Path(__file__).with_name(page).write_text(render_page(), encoding="utf-8")
