"""The manual's links, commands and examples work, and its reference pages are current.

Each link, command and YAML example is a separate test case, so a page that has none yields no vacuous pass.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from linkr_dagster.config.expectations import SuiteConfig
from linkr_dagster.config.files.json_schemas import MODELS
from linkr_dagster.config.files.name_checks import check_functions, iter_name_references
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.standardizations import StandardizationConfig
from linkr_dagster.profiling.suites import check_suite

CHECKOUT = Path(__file__).parents[1]
README = CHECKOUT / "README.md"
PAGES = {path: path.read_text() for path in (README, *sorted(CHECKOUT.glob("docs/*.md")))}
REFERENCE = runpy.run_path(str(CHECKOUT / "docs/reference.py"))
COMMANDS = dict(REFERENCE["iter_commands"]())


def find_code_blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", PAGES[page], re.MULTILINE | re.DOTALL)


def find_links(page):
    return re.findall(r"\]\((?!https?:)([^)]*)\)", PAGES[page])


def find_command_lines(page):
    text = PAGES[page].replace("\\\n", " ")
    return re.findall(r"(?:^ *|^#+ |`|bin/)(linkr [a-z][^`\n#]*)", text, re.MULTILINE)


def find_yaml_examples(page):
    return find_code_blocks(page, "yaml")


def collect_cases(find_items):
    return [
        pytest.param(page, item, id=f"{page.name}-{index}")
        for page in PAGES
        for index, item in enumerate(find_items(page))
    ]


def test_reference_pages_are_current_and_describe_every_entry():
    assert REFERENCE["PAGES"]
    for name, render_page in REFERENCE["PAGES"].items():
        expected = render_page()
        assert PAGES[CHECKOUT / "docs" / name] == expected, "run python docs/reference.py"
        assert not [line for line in expected.splitlines() if re.match(r"\| `.*\| +\|$", line)]


@pytest.mark.parametrize(
    ("find_items", "loose_pattern"),
    [
        (find_links, r"\]\((?!http)"),
        (find_command_lines, rf"\blinkr +(?:{'|'.join(sorted({path.split()[1] for path in COMMANDS}))})\b"),
        (find_yaml_examples, r"(?i)(?:```|~~~) *ya?ml"),
    ],
    ids=["links", "commands", "yaml"],
)
def test_every_occurrence_becomes_a_test_case(find_items, loose_pattern):
    """Count with a second, looser pattern, so that an extractor that misses an item, or all of them, fails."""
    expected_counts = {page: len(re.findall(loose_pattern, text)) for page, text in PAGES.items()}
    assert sum(expected_counts.values()) > 0
    assert [page.name for page, count in expected_counts.items() if len(find_items(page)) < count] == []


def test_readme_links_to_every_page():
    assert set(PAGES) - {README} - {CHECKOUT / link for link in find_links(README)} == set()


@pytest.mark.parametrize(("page", "link"), collect_cases(find_links))
def test_link_target_and_anchor_exist(page, link):
    relative_path, _, anchor = link.partition("#")
    target = page.parent / relative_path if relative_path else page
    assert target.exists()
    if anchor:
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(("page", "command_line"), collect_cases(find_command_lines))
def test_command_and_its_options_exist(page, command_line):
    tokens = command_line.replace("|", " ").split()
    command = COMMANDS.get(" ".join(tokens[:3])) or COMMANDS.get(" ".join(tokens[:2]))
    if command is None:
        # Only a command group, such as `linkr steward`, may appear without a subcommand.
        assert any(path.startswith(" ".join(tokens) + " ") for path in COMMANDS)
        return
    known_options = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", command_line)) <= known_options | {"--help"}


@pytest.mark.parametrize(("page", "text"), collect_cases(find_yaml_examples))
def test_yaml_example_is_valid(page, text, workspace):
    settings = YAML(typ="safe").load(text)
    assert settings
    if isinstance(settings, list):
        settings = {"rules": [{"fields": settings}]}
    if settings.keys() == {"ops"}:
        assert_valid_run_config(settings, workspace)
    elif settings.keys() == {"storage"}:
        assert_valid_instance_config(settings)
    else:
        assert_valid_linkr_config(settings, workspace.write_file("example.yaml", text))


def assert_valid_run_config(settings, workspace):
    import dagster as dg

    from linkr_dagster import build_definitions

    workspace.write_matcher("customers", sources=["crm"])
    dg.validate_run_config(build_definitions(workspace.root).resolve_job_def("linkr_matcher_customers"), settings)


def assert_valid_instance_config(settings):
    # Dagster's public API validates dagster.yaml only while it connects to the configured storage.
    from dagster._config import validate_config
    from dagster._core.instance.config import dagster_instance_config_schema

    result = validate_config(dagster_instance_config_schema(), settings)
    assert result.success, result.errors


def assert_valid_linkr_config(settings, path):
    """Some model accepts `settings`, and the functions, options and expectations that they name exist."""
    configs = []
    for model in MODELS.values():
        with suppress(ValidationError):
            configs.append(model.model_validate(settings))
    assert configs, "no kind of file accepts these settings"
    for config in configs:
        if isinstance(config, MatcherConfig | StandardizationConfig):
            # No dictionary is built in, so an example may name any as a shared file of the reader's workspace.
            dictionaries = [name for kind, name, _ in iter_name_references(config) if kind == "dictionary"]
            check_functions(path, config, config.domains, dictionaries)
        elif isinstance(config, SuiteConfig):
            check_suite(path, config)


def test_tutorial_and_python_examples_run(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "inbox", tmp_path / "inbox")
    script = "".join(find_code_blocks(CHECKOUT / "docs/tutorial.md", "sh"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    process = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "are in one entity" in process.stdout
    assert re.search(r"^\d+,E1-\d+,changed,$", process.stdout, re.MULTILINE)

    monkeypatch.chdir(tmp_path / "out")
    namespace = {"frame": pd.read_csv(tmp_path / "inbox/crm/customers.csv")}
    # Later pages use the variables of earlier ones.
    python_pages = [CHECKOUT / "docs" / name for name in ("python.md", "functions.md", "dagster.md")]
    assert set(python_pages) == {page for page in PAGES if find_code_blocks(page, "python")}
    for page in python_pages:
        for source_code in find_code_blocks(page, "python"):
            exec(source_code, namespace)
    assert namespace["frame"]["entity_id"].nunique() == len(namespace["result"].golden)
    assert namespace["defs"].resolve_job_def("linkr_matcher_customers")
