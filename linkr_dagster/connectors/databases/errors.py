"""Descriptions of driver errors. A driver's message may quote a row, so only some are passed through."""

from urllib.parse import quote

from linkr_dagster.errors import Message

CONNECTION_LOST_STATE = "08006"
# A pseudo-SQLSTATE for a message that is known to contain no record value. It is never displayed.
VALUE_FREE_STATE = "42---"
# SQL Server also reports triggers' messages and truncated values under this generic state.
_GENERIC_STATE = "42000"

# Errors of authentication, names, privileges, syntax and resources.
_PASSTHROUGH_STATE_PREFIXES = ("0A", "28", "2B", "3D", "3F", "42", "53", "54", "55", "57", "IM", "HYT")
_DESCRIPTIONS_BY_STATE_PREFIX = {
    "08": "the connection was lost",
    "57P0": "the connection was lost",
    "22001": "a value is too long for its column",
    "22003": "a number is out of range for its column",
    "22012": "a number was divided by zero",
    "22021": "a value holds a character that the database cannot store",
    "22": "a value does not suit its type",
    "23502": "a column that must be filled would be empty",
    "23503": "a foreign key would be broken",
    "23505": "a value that must be unique would be repeated",
    "23": "a constraint of the table would be broken",
    "25006": "only reading is allowed here",
    "40": "another session was changing the same rows",
}


def describe_error(sqlstate: str, message: str, error: Exception) -> str:
    for prefix, description in _DESCRIPTIONS_BY_STATE_PREFIX.items():
        if sqlstate.startswith(prefix):
            return f"{description} (SQLSTATE {sqlstate})"
    if sqlstate == _GENERIC_STATE:
        return Message.from_template(t"{get_first_line(message):record}")
    if sqlstate.startswith(_PASSTHROUGH_STATE_PREFIXES):
        return get_first_line(message)
    return f"the database refused ({f'SQLSTATE {sqlstate}' if sqlstate else type(error).__name__})"


def get_first_line(message: str) -> str:
    return message.strip().partition("\n")[0].rstrip(". ")


def mask_password(password: str | None, message: str) -> str:
    for encoded_password in (password, quote(password, safe=""), password.replace("}", "}}")) if password else ():
        message = message.replace(encoded_password, "***")
    return message
