"""Request and response models of the JSON API. Their class and field names appear in the OpenAPI document."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from linkr_dagster.queries.explain import MatchStatusLabel
from linkr_dagster.stewardship.actions import Verdict
from linkr_dagster.stewardship.entities import Entity

# The catalog stores 32-bit integers and text without NUL. The pattern also rejects lone surrogates.
MAX_INTEGER = 2**31 - 1
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
# The HTTP server itself rejects a much longer URL, and its response is not JSON.
QueryText = Annotated[Text, StringConstraints(max_length=2000)]
Record = Annotated[Text, Field(description="SOURCE:ID, or an entity's id, which stands for its master.")]
Number = Annotated[int, Field(ge=-(2**63), lt=2**63)] | Annotated[float, Field(allow_inf_nan=False)]

_ERROR_DESCRIPTIONS = {
    400: "It cannot be done as asked: an unknown record, field or source, say, or a matcher that has no result yet.",
    401: "The token, or the name or password, is missing, wrong or expired.",
    403: "The user lacks the right.",
    404: "There is no such matcher or entity, or the matcher is not shared with the user.",
    409: "It contradicts an earlier decision, or the entities have changed since the version `seen`.",
    422: "A parameter or the body has the wrong form.",
    429: "Too many failed sign-ins. Retry-After gives the seconds to wait.",
}


@dataclass(frozen=True)
class Error:
    detail: str


def describe_error_responses(*codes: int) -> dict[int | str, dict[str, Any]]:
    return {code: {"model": Error, "description": _ERROR_DESCRIPTIONS[code]} for code in codes}


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Credentials(Body):
    user: Text
    password: Text


class Question(Body):
    values: dict[Text, Text | Number | None] = Field(min_length=1, description="By field, or by a source's column.")
    source: Text | None = Field(None, description="The source that the record would belong to.")
    id: Text | None = Field(None, description="Its id, if these values change a stored record.")


class ActionBody(Body):
    supersede: bool = Field(False, description="Replace as much of earlier decisions as contradicts this one.")
    seen: int | None = Field(
        None, ge=1, le=MAX_INTEGER, description="Refuse if the entities changed after this version."
    )


class OnRecords(ActionBody):
    records: list[Record] = Field(min_length=1, max_length=10_000, description="Each as SOURCE:ID or an entity's id.")


class Split(OnRecords):
    each: bool = Field(False, description="Make an entity of each, rather than one of them all.")


class Move(OnRecords):
    to: Record


class OnRecord(ActionBody):
    record: Record


class Override(OnRecord):
    column: Text
    value: Text | None


class OnPair(ActionBody):
    left: Record
    right: Record


class PairVerdict(Body):
    left: Record
    right: Record
    verdict: Verdict


class Decide(ActionBody):
    pairs: list[PairVerdict] = Field(min_length=1, max_length=10_000)


class Undo(ActionBody):
    action: int = Field(ge=1, le=MAX_INTEGER, description="Its number, from a receipt or the history.")


@dataclass(frozen=True)
class Session:
    token: str
    expires_in: int


@dataclass(frozen=True)
class Matcher:
    name: str
    description: str
    right: str
    version: int | None
    records: int
    sources: list[str]
    fields: list[str]


@dataclass(frozen=True)
class Found:
    version: int
    entity: Entity


@dataclass(frozen=True)
class Evidence:
    field: str
    left: str | None
    right: str | None
    comparison: str
    contribution: float | None
    rule: str | None
    score: float | None


@dataclass(frozen=True)
class Explained:
    records: list[str]
    entities: list[str]
    score: float
    verdict: MatchStatusLabel
    compared: bool
    keys: list[str]
    reasons: list[str]
    evidence: list[Evidence]
