"""The person profile of a table: which fields feed each attribute, and the attributes' values in any records."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Annotated

import polars as pl

from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.executors import Executor
from linkr_dagster.matching.people.attributes import ADDRESS_PARTS, Attribute
from linkr_dagster.matching.people.extraction import addresses
from linkr_dagster.matching.people.extraction.names import ORGANISATION_WORD, Slots, coalesce, extract_names
from linkr_dagster.matching.people.extraction.standardization import MAX_VALUES_PER_CELL, VALUE_SEPARATOR
from linkr_dagster.matching.people.inference.headers import extract_qualifiers
from linkr_dagster.matching.people.inference.name_columns import (
    NAME_TYPES,
    is_alternative,
    is_second_family_name,
    select_own_names,
)
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.organisations import standardize_web_domain
from linkr_dagster.standardize.sampling import sample_positions
from linkr_dagster.standardize.wordlists import load_canonical_forms

_SAMPLE_SIZE = 2000
# A field whose type is configured as one of these has no role in the profile, and can only be context.
_CONTEXT_TYPES = ("context", "text", "category", "number", "date", "website")
_ADDRESS_TYPES = ("street_number", "unit", "postcode", "city")
_COMPOSITE_TYPES = ("full_name", "given_name", "family_name", "birth_date", "street", "email", "phone")
# Ages are turned into birth years as of this year, if no field says when they were recorded.
_NOMINAL_YEAR = 2000
# For each attribute, the semantic types that feed it, the main one first.
_SOURCE_TYPES = {
    Attribute.GIVEN_NAME: ("given_name", "full_name", "nickname"),
    Attribute.MIDDLE_NAME: ("middle_name", "full_name", "given_name"),
    Attribute.FAMILY_NAME: ("family_name", "full_name", "second_family_name", "former_family_name"),
    Attribute.NAME_SUFFIX: ("name_suffix", "family_name", "full_name", "given_name"),
    Attribute.HAN_NAME: ("full_name", "given_name", "family_name"),
    Attribute.COUPLE: ("full_name", "given_name"),
    Attribute.ORGANISATION_NAME: ("organisation_name", "full_name"),
    Attribute.SEX: ("sex", "salutation", "full_name", "given_name"),
    Attribute.BIRTH_DATE: ("birth_date", "birth_day"),
    Attribute.BIRTH_YEAR: ("birth_date", "age", "age_date"),
    Attribute.BIRTH_MONTH: ("birth_month", "birth_date"),
    Attribute.BIRTH_PLACE: ("birth_place",),
    Attribute.IDENTITY_NUMBER: ("identity_number",),
    Attribute.ACCOUNT_NUMBER: ("account_number", "bank"),
    Attribute.EMAIL: ("email",),
    Attribute.PHONE: ("phone",),
    Attribute.STREET: ("street", "street_number"),
    Attribute.UNIT: ("unit", "street"),
    Attribute.POSTCODE: ("postcode", "street"),
    Attribute.CITY: ("city", "street"),
    Attribute.CONTEXT: ("context", "email", "phone"),
}


class AddressFields(Settings):
    """The fields of one of a record's addresses. Of several fields for a part, a record takes the first filled one."""

    street: Annotated[str | None, stored_as("street")] = None
    is_full_address: Annotated[bool, stored_as("is_full_address")] = False
    parts: Annotated[dict[str, tuple[str, ...]], stored_as("parts")]
    # Whether the parts belong to an earlier address too, as those of a second street line do.
    is_dependent: Annotated[bool, stored_as("is_dependent")] = False


class Profile(Settings):
    # The fields of each semantic type. They are sorted by rank or by name, so the order of columns changes nothing.
    columns: Annotated[dict[str, tuple[str, ...]], stored_as("columns")]
    addresses: Annotated[tuple[AddressFields, ...], stored_as("addresses")]
    has_organisations: Annotated[bool, stored_as("has_organisations")]
    uses_email_domains: Annotated[bool, stored_as("uses_email_domains")]
    # The attributes that the evidence for a pair lists.
    attributes: Annotated[tuple[Attribute, ...], stored_as("attributes")] = ()

    def with_attributes(self, encoded: Collection[Attribute]) -> Profile:
        """List the attributes that the training records have, and those of any field that is blank in all of them."""
        attributes = [name for name in Attribute if name in encoded or self.get_label(name) in self.list_fields(name)]
        return self.model_copy(update={"attributes": tuple(attributes)})

    def list_main_fields(self, attribute: Attribute) -> list[str]:
        """Leave out the fields that only at times hold a value of `attribute`, as a given name does a title."""
        return [
            name
            for semantic_type in _SOURCE_TYPES[attribute]
            if semantic_type not in _COMPOSITE_TYPES
            or semantic_type == attribute
            or (semantic_type == "full_name" and attribute in (Attribute.GIVEN_NAME, Attribute.FAMILY_NAME))
            for name in self.columns.get(semantic_type, ())
        ]

    def list_fields(self, attribute: Attribute) -> list[str]:
        return [name for semantic_type in _SOURCE_TYPES[attribute] for name in self.columns.get(semantic_type, ())]

    def get_label(self, attribute: Attribute) -> str:
        """The name of the attribute's first field, and the part of that field if it holds others too."""
        name = next(iter(self.list_fields(attribute)), attribute.value)
        is_main = name in self.columns.get(_SOURCE_TYPES[attribute][0], ()) and attribute not in (
            Attribute.BIRTH_YEAR,
            Attribute.HAN_NAME,
            Attribute.COUPLE,
        )
        return name if is_main else f"{name} ({attribute.replace('_', ' ')})"

    def extract_attributes(self, standardized: pl.DataFrame, executor: Executor) -> Slots:
        """Return the attributes that any record has. `BIRTH_YEAR` and `BIRTH_MONTH` are left within `BIRTH_DATE`."""
        extractors: tuple[Callable[[pl.DataFrame], Slots], ...] = (
            partial(extract_names, columns=dict(self.columns), has_organisations=self.has_organisations),
            self._extract_addresses,
            self._extract_birth,
            self._extract_sets,
        )
        slots: Slots = {}
        for extracted in executor(lambda extractor: extractor(standardized), extractors):
            for attribute, columns in extracted.items():
                if any(column.count() for column in columns):
                    # The first slot of a name is its main value, and the slots of an address's parts correspond.
                    is_fixed = attribute in ADDRESS_PARTS
                    slots[attribute] = [
                        column for index, column in enumerate(columns) if is_fixed or not index or column.count()
                    ]
        return slots

    def _read_fields(self, standardized: pl.DataFrame, names: Sequence[str]) -> pl.Series:
        return coalesce((standardized[name] for name in names), len(standardized))

    def _extract_sets(self, standardized: pl.DataFrame) -> Slots:
        def read_all(*semantic_types: str) -> list[pl.Series]:
            return [standardized[name] for kind in semantic_types for name in self.columns.get(kind, ())]

        emails = [slot for column in read_all("email") for slot in _split_cells(column)]
        return {
            Attribute.EMAIL: emails,
            Attribute.PHONE: [slot for column in read_all("phone") for slot in _split_cells(column)],
            Attribute.IDENTITY_NUMBER: read_all("identity_number"),
            Attribute.ACCOUNT_NUMBER: read_all("account_number", "bank"),
            Attribute.CONTEXT: [
                *read_all("context"),
                *(map(_extract_domain, emails) if self.uses_email_domains else ()),
            ],
        }

    def _extract_birth(self, standardized: pl.DataFrame) -> Slots:
        birth, month, day, age, age_date, birth_place = (
            self._read_fields(standardized, self.columns.get(semantic_type, ()))
            for semantic_type in ("birth_date", "birth_month", "birth_day", "age", "age_date", "birth_place")
        )
        if month.count():
            month = month.str.head(3).replace(load_canonical_forms("months")).str.extract("^([0-9]{1,2})").str.zfill(2)
            year = birth.str.extract(r"^([0-9]{4})(?:\.0)?$")
            birth = (year + "-" + month + "-" + day.str.zfill(2).fill_null("00")).fill_null(birth)
        if age.count():
            recorded_year = age_date.str.extract("([0-9]{4})").cast(pl.Int32)
            recorded_year = recorded_year if "age_date" in self.columns else recorded_year.fill_null(_NOMINAL_YEAR)
            birth = birth.fill_null((recorded_year - age.cast(pl.Int32, strict=False)).cast(pl.String))
        return {Attribute.BIRTH_DATE: [birth], Attribute.BIRTH_PLACE: [birth_place]}

    def _extract_addresses(self, standardized: pl.DataFrame) -> Slots:
        slots: Slots = {attribute: [] for attribute in ADDRESS_PARTS}
        for address in self.addresses:
            line = self._read_fields(standardized, [address.street] if address.street else [])
            number, unit, postcode, city = (
                self._read_fields(standardized, address.parts[part]) for part in _ADDRESS_TYPES
            )
            street, line_unit = addresses.extract_street_and_unit(line, address.is_full_address)
            if number.count():
                street = (number + " " + street).fill_null(street)
            unit = coalesce((unit, line_unit), len(unit))
            if address.is_full_address:
                postcode = postcode.fill_null(addresses.extract_postcode(line))
                city = city.fill_null(addresses.extract_city(line))
            for attribute, column in zip(ADDRESS_PARTS, (street, unit, postcode, city), strict=True):
                slots[attribute].append(column.set(street.is_null(), None) if address.is_dependent else column)
        return slots


def build_profile(standardized: pl.DataFrame, fields: Sequence[Field]) -> Profile:
    fields = sorted((field for field in fields if field.semantic_type != "ignore"), key=lambda field: field.name)
    own_names = select_own_names(standardized, fields)
    name_columns = [standardized[field.name] for field in own_names]
    columns: dict[str, tuple[str, ...]] = {}
    for field in (*own_names, *(field for field in fields if field not in own_names)):
        semantic_type: str = field.semantic_type
        if is_second_family_name(field):
            semantic_type = "second_family_name"
        elif (
            semantic_type in _CONTEXT_TYPES
            or (semantic_type in NAME_TYPES and field not in own_names)
            or (semantic_type == "organisation_name" and not is_alternative(standardized[field.name], name_columns))
        ):
            semantic_type = "context"
        columns[semantic_type] = (*columns.get(semantic_type, ()), field.name)
    sample = standardized[sample_positions(len(standardized), _SAMPLE_SIZE)]
    full_names = coalesce((sample[name] for name in columns.get("full_name", ())), len(sample))
    domains = _extract_domain(coalesce((sample[name] for name in columns.get("email", ())), len(sample))).drop_nulls()
    domain_counts = domains.unique_counts()
    return Profile(
        columns=columns,
        addresses=_group_addresses(sample, columns),
        has_organisations=full_names.str.contains(ORGANISATION_WORD).sum() > 0.01 * full_names.count(),
        # A few domains that most records share are providers, not employers.
        uses_email_domains=domain_counts.filter(domain_counts < max(0.02 * len(sample), 10)).sum() > 0.2 * len(domains),
    )


def _group_addresses(sample: pl.DataFrame, columns: dict[str, tuple[str, ...]]) -> tuple[AddressFields, ...]:
    """Give each street field the other parts that have the same qualifiers and are filled in the same records."""

    def select_fields(anchor: str, candidates: Sequence[str]) -> tuple[str, ...]:
        def rank_field(name: str) -> tuple[int, float, str]:
            overlap = int((sample[name].is_not_null() & sample[anchor].is_not_null()).sum())
            jaccard = overlap / max(sample[name].count() + sample[anchor].count() - overlap, 1)
            return -len(extract_qualifiers(name) & extract_qualifiers(anchor)), -jaccard, name

        selected: list[str] = []
        for name in sorted(candidates, key=rank_field):
            belongs_elsewhere = any(
                len(extract_qualifiers(name) & extract_qualifiers(street))
                > len(extract_qualifiers(name) & extract_qualifiers(anchor))
                and not is_alternative(sample[street], [sample[anchor]])
                for street in streets
            )
            if not belongs_elsewhere and is_alternative(sample[name], [sample[other] for other in selected]):
                selected.append(name)
        return tuple(selected)

    streets = sorted(columns.get("street", ()), key=lambda name: (-sample[name].count(), name))
    grouped: list[AddressFields] = []
    used_fields: set[str] = set()
    for anchor in (*streets, *columns.get("postcode", ()), *columns.get("city", ())):
        if anchor in used_fields:
            continue
        is_street = anchor in streets
        parts = {
            part: select_fields(
                anchor, [name for name in columns.get(part, ()) if is_street or name not in used_fields]
            )
            for part in _ADDRESS_TYPES
        }
        part_fields = {name for names in parts.values() for name in names}
        grouped.append(
            AddressFields(
                street=anchor if is_street else None,
                is_full_address=is_street and addresses.has_full_addresses(sample[anchor]),
                parts=parts,
                is_dependent=bool(part_fields & used_fields),
            )
        )
        used_fields |= part_fields
    return tuple(grouped)


def _split_cells(column: pl.Series) -> list[pl.Series]:
    if not column.str.contains(VALUE_SEPARATOR, literal=True).any():
        return [column]
    return column.str.split_exact(VALUE_SEPARATOR, MAX_VALUES_PER_CELL - 1).struct.unnest().get_columns()


def _extract_domain(emails: pl.Series) -> pl.Series:
    """Return the employer that an address names, in the form that `context` gives a company's name."""
    return standardize_web_domain(emails).str.extract("^([^.]+)").str.replace_all("-", "", literal=True)
