"""Adapting terminal messages to pages: CLI commands are removed, and paths become configuration names."""

import re
from pathlib import Path

from linkr_dagster.config.files.kinds import KINDS
from linkr_dagster.errors import get_page_text

# For text that arrives as a plain `str`, and so has no `page_text`: the errors and model notes that the store holds,
# also from earlier releases. Do not extend it for a new message: use `add_cli_hint` or `mark_cli_only`.
_STORED_COMMAND_PATTERN = re.compile(
    r", or (?:repeat )?`linkr [^`]*`"
    r"|(?:^|(?<=\.) )\(?`linkr [^`]*`.*?\.\)?(?=\s|$)"
    r"|(?<= )--duplicate-free or | or --memory"
)


def adapt_message(message: str, root: Path, *, is_admin: bool = False) -> str:
    message = get_page_text(message, is_admin=is_admin)
    root_pattern = re.escape(str(root)) + r"[/\\]"
    for kind in KINDS.values():
        directory_pattern = r"[/\\]".join(kind.directory.parts)
        message = re.sub(
            rf"(?:{root_pattern})?{directory_pattern}[/\\]([\w-]+)\.ya?ml", rf"the {kind.name} \1", message
        )
    message = re.sub(rf"{root_pattern}(?:inbox[/\\][\w-]+[/\\])?", "", _STORED_COMMAND_PATTERN.sub("", message))
    return re.sub(r"`([a-z_: ]+)`", r"“\1”", message)
