"""The sentence that tells a user which scorer was selected, and why."""

from collections.abc import Sequence

from linkr_dagster.config.matchers import ScorerName
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.inference import normalize_header
from linkr_dagster.standardize.wordlists import load_canonical_forms

_MAX_NAMED_COLUMNS = 3
_PERSON_NAME_TYPES = ("given_name", "family_name", "full_name")


def explain_scorer(scorer: ScorerName, fields: Sequence[Field], is_configured: bool) -> str:
    """`fields` have the semantic types that `scorer` gave them."""
    if is_configured:
        return f"Matched as {scorer}, because the matcher's `scorer` says so."
    return f"Matched as {scorer}, because {_describe_evidence(scorer, fields)}; the matcher's `scorer` changes that."


def explain_mixed_table(deciding_columns: Sequence[str]) -> str:
    return (
        "Matched as people and organisations, each kind by itself, because the rows are of both kinds "
        f"({', '.join(deciding_columns[:_MAX_NAMED_COLUMNS])}); the matcher's `scorer` changes that."
    )


def _is_title_header(header: str) -> bool:
    kinds = load_canonical_forms("thing_headers")
    return any(kinds.get(word) == "product" for word in normalize_header(header).split("_"))


def _describe_evidence(scorer: ScorerName, fields: Sequence[Field]) -> str:
    def join_names(*semantic_types: str) -> str:
        names = [field.name for field in fields if field.semantic_type in semantic_types]
        return ", ".join(names[:_MAX_NAMED_COLUMNS])

    match scorer:
        case "events":
            return f"each row has a date ({join_names('date')}) and an amount ({join_names('number')})"
        case "organisations" if names := join_names("organisation_name"):
            return f"the rows have organisations' names ({names})"
        case "people" if names := join_names(*_PERSON_NAME_TYPES):
            return f"the rows have people's names ({names})"
        case "text":
            compared_names = [field.name for field in fields if field.semantic_type != "ignore"]
            names = ", ".join(sorted(compared_names, key=lambda name: not _is_title_header(name))[:_MAX_NAMED_COLUMNS])
            return f"the rows hold text{f' ({names})' if names else ''} and are not all people, organisations or events"
    names = join_names("birth_date", "email", "phone", "street", "identity_number")
    return f"the rows have personal or contact details ({names})" if names else "no column suggests another kind"
