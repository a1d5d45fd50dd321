"""Templates: predefined rules, adapted to a table by the semantic types of its fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from linkr_dagster.config.domains import DomainConfig
from linkr_dagster.config.matchers import MatcherConfig
from linkr_dagster.config.rules import Rule, RuleField
from linkr_dagster.config.semantic_types import SemanticType
from linkr_dagster.errors import LinkrError
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.inference import infer_header_type, normalize_header
from linkr_dagster.standardize.placeholders import build_placeholder_pattern
from linkr_dagster.standardize.wordlists import load_lines

_DOMAINS: dict[SemanticType, str] = {
    "given_name": "person_name",
    "family_name": "person_name",
    "full_name": "person_name",
    "street": "address",
    "postcode": "postal_code",
    "email": "email",
    "phone": "phone",
    "identity_number": "identity_number",
}
_NO_PLACEHOLDER = "no_placeholder"
type RuleFields = list[RuleField]


def resolve_rules(config: MatcherConfig, fields: Sequence[Field]) -> tuple[Rule, ...]:
    """Return the configured rules, followed by those of the template."""
    if config.template is None:
        return config.rules
    build_rules, requirements = _TEMPLATES[config.template]
    rules = build_rules(_FieldLookup(fields, config.fields))
    if not rules:
        field_descriptions = ", ".join(f"{field.name} ({field.semantic_type})" for field in fields)
        raise LinkrError(
            t"the template {config.template!r} needs {requirements}. The fields were read as: {field_descriptions}. "
            t"Say what they mean under `fields`."
        )
    return (*config.rules, *rules)


def resolve_domains(config: MatcherConfig) -> dict[str, DomainConfig]:
    """Return the matcher's domains, and a template's domain that nulls placeholders like none@example.com."""
    if config.template is None:
        return config.domains
    return {_NO_PLACEHOLDER: DomainConfig(patterns={build_placeholder_pattern(): ""})} | config.domains


@dataclass(frozen=True)
class _FieldLookup:
    """Each lookup returns a list of at most one field, so that a rule can detect a missing field."""

    fields: Sequence[Field]
    configured_types: Mapping[str, SemanticType]

    def find_by_type(
        self, semantic_type: SemanticType, compare: str = "exact", threshold: float | None = None
    ) -> RuleFields:
        matching_fields = sorted(
            (field for field in self.fields if field.semantic_type == semantic_type), key=self._is_inferred
        )
        return [
            RuleField(field=field.name, compare=compare, domain=_get_domains(field), threshold=threshold)
            for field in matching_fields[:1]
        ]

    def find_by_header(
        self, kind: str, domain: str, compare: str = "exact", threshold: float | None = None
    ) -> RuleFields:
        """Return the field whose header best matches `kind`."""
        ranked = sorted(
            (rank, index) for index, field in enumerate(self.fields) if (rank := self._rank_header(field, kind))
        )
        domains = (domain,) if domain == "digits" else (domain, _NO_PLACEHOLDER)
        names = [self.fields[index].name for _, index in ranked[:1]]
        return [RuleField(field=name, compare=compare, domain=domains, threshold=threshold) for name in names]

    def _rank_header(self, field: Field, kind: str) -> tuple[bool, int] | None:
        hints = {line[0]: line[1:] for line in load_lines("thing_headers")}
        header = set(normalize_header(field.name).split("_"))
        hint_indexes = [index for index, word in enumerate(hints[kind]) if word in header]
        if kind not in ("organisation", "product"):
            return (
                (False, hint_indexes[0]) if hint_indexes and self.configured_types.get(field.name) != "ignore" else None
            )
        if self.configured_types.get(field.name) in ("text", "full_name"):
            return False, min(hint_indexes, default=len(hints[kind]))
        # A name may be read as any kind of words, but never as an address, a number or a date.
        is_textual = field.semantic_type in ("text", "full_name", "category", "given_name", "family_name")
        is_other = infer_header_type(field.name) in ("given_name", "middle_name", "family_name") or header & {
            *hints["other"]
        }
        if hint_indexes and is_textual and self._is_inferred(field) and not is_other:
            return True, hint_indexes[0]
        return None

    def _is_inferred(self, field: Field) -> bool:
        return field.name not in self.configured_types

    def find_address(self, threshold: float) -> RuleFields:
        """Return the fields that require the same street, house number and locality."""
        street = self.find_by_type("street", "levenshtein", threshold)
        if not street:
            return []
        # One edit turns a house into its neighbour, so the numbers in the street must be equal.
        numbers = street[0].model_copy(update={"compare": "exact", "threshold": None, "domain": ("digits",)})
        house = _with_null_similar([numbers, *self.find_by_type("street_number")])
        return [*street, *house, *(self.find_by_type("postcode") or self.find_by_type("city"))]


def _get_domains(field: Field) -> tuple[str, ...]:
    if field.semantic_type in ("email", "phone", "identity_number", "street"):
        return _DOMAINS[field.semantic_type], _NO_PLACEHOLDER
    if field.semantic_type != "birth_date":
        return (_DOMAINS.get(field.semantic_type, "text"),)
    order = None if field.day_first_by_source else field.day_first
    return ({None: "birth_date", True: "birth_date_day_first", False: "birth_date_month_first"}[order],)


def _with_null_similar(fields: RuleFields) -> RuleFields:
    return [field.model_copy(update={"null_similar": True}) for field in fields]


def _build_per_field_rule(name: str, *required_fields: RuleFields) -> list[Rule]:
    """A per-field rule, if the table has all that it needs."""
    return [Rule(name=name, mode="per_field", fields=tuple(chain(*required_fields)))] if all(required_fields) else []


def _build_weighted_rule(
    name: str, threshold: float, review: float, *weighted_fields: tuple[RuleFields, float]
) -> list[Rule]:
    fields = [
        field.model_copy(update={"weight": weight, "threshold": None})
        for matching_fields, weight in weighted_fields
        for field in matching_fields
    ]
    return [Rule(name=name, threshold=threshold, review=review, fields=tuple(fields))]


def _build_person_rules(lookup: _FieldLookup) -> list[Rule]:
    given_name, family_name = (
        lookup.find_by_type("given_name", "jaro_winkler", 0.9),
        lookup.find_by_type("family_name", "jaro_winkler", 0.9),
    )
    name = (
        given_name + family_name
        if given_name and family_name
        else lookup.find_by_type("full_name", "damerau_levenshtein", 0.88)
    )
    birth_date, identity_number = lookup.find_by_type("birth_date"), lookup.find_by_type("identity_number")
    # Parents and children share names, homes and phones, so where birth dates are known they must be close.
    similar_birth_date = _with_null_similar(lookup.find_by_type("birth_date", "damerau_levenshtein", 0.8))
    name_and_birth_date = name and name + similar_birth_date
    rules = [
        *_build_per_field_rule("name and identity number", name, identity_number),
        *_build_per_field_rule("name and email", name, lookup.find_by_type("email")),
        *_build_per_field_rule("name and birth date", name, birth_date),
        *_build_per_field_rule("name and phone", name_and_birth_date, lookup.find_by_type("phone")),
        *_build_per_field_rule("name and address", name_and_birth_date, lookup.find_address(0.8)),
    ]
    if not (name and birth_date and (identity_number or lookup.find_by_type("street"))):
        return rules
    type_weights: dict[SemanticType, float] = (
        {"given_name": 30, "family_name": 20} if len(name) > 1 else {"full_name": 70}
    )
    type_weights |= {"birth_date": 25, "identity_number": 25, "street": 15, "postcode": 5, "city": 5}
    weighted_fields = [
        (lookup.find_by_type(semantic_type, "damerau_levenshtein"), weight)
        for semantic_type, weight in type_weights.items()
    ]
    return rules + _build_weighted_rule("nearly everything", 0.87, 0.78, *weighted_fields)


def _build_household_rules(lookup: _FieldLookup) -> list[Rule]:
    family_name = lookup.find_by_type("family_name", "jaro_winkler", 0.9) or lookup.find_by_type(
        "full_name", "word", 0.5
    )
    address = lookup.find_address(0.8)
    return [
        *_build_per_field_rule(
            "family name and address",
            family_name,
            address and address + _with_null_similar(lookup.find_by_type("unit")),
        ),
        *_build_per_field_rule("family name and phone", family_name, lookup.find_by_type("phone")),
    ]


def _build_organisation_rules(lookup: _FieldLookup) -> list[Rule]:
    def find_name(compare: str, threshold: float) -> RuleFields:
        return lookup.find_by_header("organisation", "organisation_name", compare, threshold)

    similar_name, location = find_name("dice", 0.5), lookup.find_by_type("postcode") or lookup.find_by_type("city")
    return [
        *_build_per_field_rule("name and identity number", similar_name, lookup.find_by_type("identity_number")),
        *_build_per_field_rule("name and address", similar_name, lookup.find_address(0.75)),
        *_build_per_field_rule("name and phone", similar_name, lookup.find_by_type("phone")),
        *_build_per_field_rule("name and email", similar_name, lookup.find_by_type("email")),
        *_build_per_field_rule(
            "name and street", find_name("levenshtein", 0.9), lookup.find_by_type("street", "levenshtein", 0.9)
        ),
        *_build_per_field_rule("name and place", find_name("levenshtein", 0.92), location),
    ] or _build_per_field_rule("name", find_name("levenshtein", 0.92))


def _build_address_rules(lookup: _FieldLookup) -> list[Rule]:
    address = lookup.find_address(0.85)
    return _build_per_field_rule("address", address and address + _with_null_similar(lookup.find_by_type("unit")))


def _build_product_rules(lookup: _FieldLookup) -> list[Rule]:
    name = lookup.find_by_header("product", "text", "cosine", 0.85)
    # Sizes, capacities and versions differ by a digit in names that are otherwise the same.
    numbers = _with_null_similar(lookup.find_by_header("product", "digits"))
    return [
        *_build_per_field_rule("product code", lookup.find_by_header("product_code", "identity_number")),
        *_build_per_field_rule(
            "brand and model",
            lookup.find_by_header("brand", "organisation_name"),
            lookup.find_by_header("model", "identity_number"),
        ),
        *_build_per_field_rule("name", name, numbers),
    ]


_TEMPLATES: dict[str, tuple[Callable[[_FieldLookup], list[Rule]], str]] = {
    "person": (
        _build_person_rules,
        "a given_name and a family_name, or a full_name, and a birth_date, street, email, phone or identity_number",
    ),
    "household": (_build_household_rules, "a family_name or a full_name, and a street or a phone"),
    "organisation": (_build_organisation_rules, "the organisation's name, a field of semantic type `text`"),
    "address": (_build_address_rules, "a street"),
    "product": (_build_product_rules, "the product's name, a field of semantic type `text`"),
}
