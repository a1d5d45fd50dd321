"""The attributes of the person profile, and the fixed priors that anchor what is learned about each."""

from dataclasses import dataclass
from enum import StrEnum

from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.matching.core.encoding import Encoding


class Attribute(StrEnum):
    """The values are stored in models."""

    GIVEN_NAME = "given_name"
    MIDDLE_NAME = "middle_name"
    FAMILY_NAME = "family_name"
    NAME_SUFFIX = "name_suffix"
    HAN_NAME = "han_name"
    COUPLE = "couple"
    ORGANISATION_NAME = "organisation_name"
    SEX = "sex"
    BIRTH_DATE = "birth_date"
    BIRTH_YEAR = "birth_year"
    BIRTH_MONTH = "birth_month"
    BIRTH_PLACE = "birth_place"
    IDENTITY_NUMBER = "identity_number"
    ACCOUNT_NUMBER = "account_number"
    EMAIL = "email"
    PHONE = "phone"
    STREET = "street"
    UNIT = "unit"
    POSTCODE = "postcode"
    CITY = "city"
    CONTEXT = "context"


@dataclass(frozen=True)
class Prior:
    """What holds for an attribute until a table has enough pairs to show otherwise."""

    # The semantic type whose placeholder spellings apply.
    semantic_type: SemanticType
    encoding: Encoding
    # The probability that two unrelated records agree, and the limit to which one value's frequency can raise it.
    u_probability: float
    max_u_probability: float
    # The probability that a second record of one person has an unrelated value, and its upper bound under EM.
    change_probability: float
    max_change_probability: float = 0.9
    # The probabilities that a member of the household, and a colleague, have the same value.
    household_probability: float = 0.0
    colleague_probability: float = 0.0
    # Whether agreement can single out a person.
    is_identifying: bool = False


PRIORS = {
    Attribute.GIVEN_NAME: Prior("given_name", "words", 4e-3, 0.08, 0.01, 0.13, is_identifying=True),
    Attribute.MIDDLE_NAME: Prior("middle_name", "words", 0.03, 0.3, 0.03, 0.25),
    Attribute.FAMILY_NAME: Prior("family_name", "words", 1e-3, 0.15, 0.03, 0.11, 0.75, is_identifying=True),
    Attribute.NAME_SUFFIX: Prior("name_suffix", "exact", 0.4, 1, 0.001, 0.01),
    Attribute.HAN_NAME: Prior("category", "exact", 1, 1, 0.01, 0.01),
    Attribute.COUPLE: Prior("category", "exact", 1, 1, 0.01, 0.01),
    # The name of a record that is an organisation. A person's employer is context.
    Attribute.ORGANISATION_NAME: Prior("organisation_name", "words", 1e-4, 0.02, 0.03, 0.2, is_identifying=True),
    Attribute.SEX: Prior("sex", "exact", 0.5, 1, 0.005, 0.1),
    Attribute.BIRTH_DATE: Prior("birth_date", "date", 5e-5, 0.1, 0.01, 0.12, is_identifying=True),
    Attribute.BIRTH_YEAR: Prior("number", "exact", 0.015, 0.3, 0.02, 0.1),
    Attribute.BIRTH_MONTH: Prior("number", "exact", 1 / 12, 0.3, 0.1, 0.5),
    Attribute.BIRTH_PLACE: Prior("city", "words", 0.02, 1, 0.05, 0.3, 0.6),
    Attribute.IDENTITY_NUMBER: Prior("identity_number", "digits", 1e-6, 0.002, 0.02, 0.5, 0.004, is_identifying=True),
    Attribute.ACCOUNT_NUMBER: Prior("identity_number", "exact", 1e-6, 0.002, 0.4, 0.95, 0.2, 0.02, is_identifying=True),
    Attribute.EMAIL: Prior("email", "words", 1e-6, 0.002, 0.25, 0.8, 0.05, 0.005, is_identifying=True),
    Attribute.PHONE: Prior("phone", "digits", 1e-6, 0.002, 0.25, 0.8, 0.3, 0.2, is_identifying=True),
    Attribute.STREET: Prior("street", "words", 1e-4, 0.05, 0.02, 0.25, is_identifying=True),
    Attribute.UNIT: Prior("unit", "exact", 0.05, 1, 0.05, 0.5),
    Attribute.POSTCODE: Prior("postcode", "digits", 2e-3, 1, 0.02, 0.5),
    Attribute.CITY: Prior("city", "words", 0.02, 1, 0.03, 0.5),
    Attribute.CONTEXT: Prior("text", "exact", 1e-3, 1, 0.4),
}
NAME_PARTS = (Attribute.GIVEN_NAME, Attribute.MIDDLE_NAME, Attribute.FAMILY_NAME)
ADDRESS_PARTS = (Attribute.STREET, Attribute.UNIT, Attribute.POSTCODE, Attribute.CITY)
# Values that belong to a person or to a few. One that many people share is context instead.
CONTACT_KEYS = (Attribute.IDENTITY_NUMBER, Attribute.ACCOUNT_NUMBER, Attribute.EMAIL, Attribute.PHONE)
# These can only block a merge. They have no match weight.
GATE_ONLY = (Attribute.HAN_NAME, Attribute.COUPLE)
