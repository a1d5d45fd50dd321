"""The semantic types of columns, which determine how values are standardized, compared and grouped for survivorship."""

from typing import Literal

SemanticType = Literal[
    "given_name",
    "middle_name",
    "family_name",
    "full_name",
    "name_suffix",
    "nickname",
    "former_family_name",
    "salutation",
    "organisation_name",
    "website",
    "birth_date",
    "birth_month",
    "birth_day",
    "birth_place",
    "age",
    "age_date",
    "sex",
    "email",
    "phone",
    "identity_number",
    "account_number",
    "street_number",
    "street",
    "unit",
    "city",
    "region",
    "postcode",
    "country",
    "latitude",
    "longitude",
    "coordinates",
    "bank",
    "date",
    "number",
    "category",
    "text",
    "context",
    "ignore",
]

# Columns of one group describe one thing, so a golden record takes them all from one record.
SURVIVORSHIP_GROUPS: dict[str, frozenset[SemanticType]] = {
    "address": frozenset({"street_number", "street", "unit", "city", "region", "postcode", "country"}),
    "bank": frozenset({"bank"}),
}
