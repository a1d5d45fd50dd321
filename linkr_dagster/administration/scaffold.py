"""Creating a new workspace."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from linkr_dagster.config.files import documents
from linkr_dagster.config.files.json_schemas import format_modeline, render_schema_files
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.sources import SourceConfig, validate_name
from linkr_dagster.config.workspace import MATCHERS, SOURCES, STORE_SETTINGS, TARGETS
from linkr_dagster.errors import LinkrError
from linkr_dagster.resolution.dedupe import load_files

_GITIGNORE_TEXT = """\
# Records and run history stay out of version control.
/.linkr/
/inbox/
/dagster_home/*
!/dagster_home/dagster.yaml
"""


def create_workspace(
    root: Path,
    files: Mapping[str, Sequence[Path]],
    sources: Mapping[str, SourceConfig],
    matcher: str,
    dagster_files: Mapping[str, str],
) -> None:
    """Write the YAML and copy the files into the inbox. Nothing is written unless every file can be read."""
    validate_name(matcher)
    texts = {Path(path): text for path, text in dagster_files.items()} | render_schema_files()
    texts[STORE_SETTINGS] = documents.render_yaml({}, "How the store keeps results. Every setting has a default.")
    texts |= {SOURCES / f"{name}.yaml": render_initial_config(name, source) for name, source in sources.items()}
    if sources:
        texts[MATCHERS / f"{matcher}.yaml"] = render_initial_config(matcher, MatcherConfig(sources=tuple(sources)))
    copies = {}
    for name, paths in files.items():
        for number, path in enumerate(paths, 1):
            is_duplicate_name = Path("inbox", name, path.name) in copies
            copies[Path("inbox", name, f"{number}-{path.name}" if is_duplicate_name else path.name)] = path
    for path in (root / relative_path for relative_path in (*texts, *copies)):
        if path.exists():
            raise LinkrError(t"{path} exists already, and `linkr init` overwrites nothing.")
    load_files(files, sources)

    for directory in (SOURCES, MATCHERS, TARGETS, Path("inbox"), *(path.parent for path in (*texts, *copies))):
        (root / directory).mkdir(parents=True, exist_ok=True)
    if not (root / ".gitignore").exists():
        texts[Path(".gitignore")] = _GITIGNORE_TEXT
    for path, text in texts.items():
        (root / path).write_text(text, encoding="utf-8")
    for path, source_path in copies.items():
        shutil.copyfile(source_path, root / path)


def render_initial_config(name: str, config: SourceConfig | MatcherConfig) -> str:
    if isinstance(config, SourceConfig):
        comment = f"{format_modeline('source')}\nA source. It takes every file that arrives in inbox/{name}/."
    else:
        comment = f"{format_modeline('matcher')}\nA matcher. Whatever is left out is learned from the records."
    return documents.render_yaml(config.model_dump(exclude_defaults=True), comment)
