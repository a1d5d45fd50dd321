"""Commands for rule authors: explaining a pair, validating the YAML, and writing its schemas."""

from typing import Annotated

import typer

from linkr_dagster.cli.display import print_line, print_table
from linkr_dagster.cli.options import CURRENT_DIRECTORY, MatcherName, WorkspaceDirectory, open_store
from linkr_dagster.errors import CombinedError

app = typer.Typer()
Record = Annotated[str, typer.Argument(metavar="SOURCE:ID")]


@app.command("explain")
def explain_pair(
    name: MatcherName, left: Record, right: Record, workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY
) -> None:
    """Say why two records are one entity, or why not."""
    from linkr_dagster.queries.explain import explain_records

    explanation = explain_records(open_store(workspace_directory).get_results(name), left, right)
    (left_entity, right_entity), scored = explanation.entities, explanation.scored
    membership = (
        f"in one entity, {left_entity}"
        if left_entity == right_entity
        else f"in different entities, {left_entity} and {right_entity}"
    )
    print_line(f"{' and '.join(explanation.records)} are {membership}.")
    rules = scored.evidence["rule"].drop_nulls().unique(maintain_order=True)
    rule_clause = f", under the rule {rules[0]!r}" if len(rules) == 1 else ""
    print_line(f"Score {scored.score:g}: {scored.verdict}{rule_clause}.")
    if explanation.compared and explanation.keys:
        print_line(f"Compared because they agree on: {'; '.join(explanation.keys)}.")
    for reason in explanation.reasons:
        print_line(reason)
    print_line()
    columns = [
        *["rule"][: len(rules)],
        "field",
        "left",
        "right",
        "comparison",
        *["score"][: len(rules)],
        "contribution",
    ]
    titles = dict(zip(("left", "right"), explanation.records, strict=True))
    titles["contribution"] = "contribution" if len(rules) else "evidence, bits"
    print_table([[titles.get(column, column) for column in columns], *scored.evidence[columns].rows()])


@app.command("check")
def check_workspace(workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Validate every YAML file, and try its settings on the first rows of its sources."""
    from linkr_dagster.administration.config_validation import find_config_errors
    from linkr_dagster.config.files.misplaced_files import describe_misplaced_files

    store = open_store(workspace_directory)
    workspace = store.workspace
    if errors := [*describe_misplaced_files(workspace.root), *find_config_errors(store)]:
        raise CombinedError(errors)
    counts = len(workspace.sources), len(workspace.standardizations), len(workspace.matchers)
    print_line("No errors. Sources: {}, standardized tables: {}, matchers: {}.".format(*counts))


@app.command("schemas")
def write_schemas(workspace_directory: WorkspaceDirectory = CURRENT_DIRECTORY) -> None:
    """Write the JSON Schemas of the YAML files, with which editors complete them."""
    from linkr_dagster.config.files.json_schemas import SCHEMA_DIRECTORY, render_schema_files
    from linkr_dagster.config.files.loading import load_workspace

    root = load_workspace(workspace_directory).root
    (root / SCHEMA_DIRECTORY).mkdir(parents=True, exist_ok=True)
    for path, text in render_schema_files().items():
        (root / path).write_text(text, encoding="utf-8")
    print_line(f"Written to {root / SCHEMA_DIRECTORY}.")
