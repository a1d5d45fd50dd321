"""The parameters of a model for people, other than its tables of values."""

from typing import Annotated

from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.matching.people.attributes import Attribute
from linkr_dagster.matching.people.blocking import Blocking
from linkr_dagster.matching.people.classes import Weights
from linkr_dagster.matching.people.extraction.profile import Profile
from linkr_dagster.matching.people.gates import GateSwitches
from linkr_dagster.matching.people.observations import UProbabilities


class Parameters(Settings):
    profile: Annotated[Profile, stored_as("profile")]
    blocking: Annotated[Blocking, stored_as("blocking")]
    u_probabilities: Annotated[dict[Attribute, UProbabilities], stored_as("u_probabilities")]
    weights: Annotated[Weights, stored_as("weights")]
    sources: Annotated[tuple[str, ...], stored_as("sources")]
    # For each class, its odds against unrelated records in each stratum.
    prior_odds: Annotated[tuple[tuple[float, ...], ...], stored_as("prior_odds")]
    switches: Annotated[GateSwitches, stored_as("switches")]
    record_count: Annotated[int, stored_as("record_count")]
    # An estimate of the distinct people among those records.
    person_count: Annotated[float, stored_as("person_count")]
