"""The attributes that a record's standardized name columns hold. Each row's values depend on that row alone."""

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from linkr_dagster.matching.people.attributes import Attribute
from linkr_dagster.standardize.fields import Field
from linkr_dagster.standardize.person_names import HAN_ANNOTATION, PARTNER_ANNOTATION, SEX_ANNOTATION
from linkr_dagster.standardize.values import standardize_organisation
from linkr_dagster.standardize.vocabularies import load_given_names
from linkr_dagster.standardize.wordlists import build_word_pattern, load_words

ORGANISATION_WORD = f" {build_word_pattern('organisation_words')}(?: |$)"
UNNAMED_PARTNER = "unnamed partner"
_SUFFIX = f" ({build_word_pattern('suffixes')})$"
_PARTICLES = rf"^(?:{build_word_pattern('name_particles')} )+"
_ANNOTATIONS = r" ?\[.*"
# The values of each attribute: a column for each of the values that a record may have, the main one first.
type Slots = dict[Attribute, list[pl.Series]]


def extract_names(standardized: pl.DataFrame, columns: dict[str, Sequence[str]], has_organisations: bool) -> Slots:
    """`columns` lists the fields of each semantic type. With `has_organisations`, a name may be an organisation's."""

    def read_column(semantic_type: str) -> pl.Series:
        return coalesce((standardized[name] for name in columns.get(semantic_type, ())), len(standardized))

    def merge_names(*candidates: pl.Series | None) -> pl.Series:
        return coalesce((column for column in candidates if column is not None), len(standardized))

    given_names, family, full_name, organisation_name = (
        read_column("given_name"),
        read_column("family_name"),
        read_column("full_name"),
        None,
    )
    if has_organisations:
        is_organisation = full_name.str.contains(ORGANISATION_WORD).fill_null(False)
        organisation_name = standardize_organisation(full_name.set(~is_organisation, None))
        full_name = full_name.set(is_organisation, None)
    if (is_title := given_names.is_in(load_words("titles"))).any():
        given_names = given_names.set(is_title.fill_null(False), None)
    sources = [
        _parse_names(given_names, _parse_given_names),
        _parse_names(family, _parse_family_names),
        _parse_names(full_name, _parse_full_names),
    ]

    def collect_name_part(part: str) -> pl.Series:
        return merge_names(*(source.get(part) for source in sources))

    given_parts, family_parts, full_parts = sources
    main_given = merge_names(given_parts.get("name"), full_parts.get("given"), _select_single_word(full_parts, family))
    nickname, former_family = (
        read_column("nickname").str.extract("^([^ ]+)"),
        _join_family_words(read_column("former_family_name")),
    )
    main_given = merge_names(main_given, nickname)
    main_family = merge_names(family_parts.get("name"), full_parts.get("family"), former_family)
    if "last" in given_parts and columns.get("family_name"):
        # A whole name typed into the column for given names.
        main_family = merge_names(main_family, given_parts["last"])
    if (second_family := read_column("second_family_name")).count():
        main_family = merge_names(main_family + _join_family_words(second_family), main_family)
    if columns.get("email"):
        main_given, main_family = _infer_from_email(main_given, main_family, read_column("email"))
    han_parts = [source["han"] for source in (family_parts, given_parts) if "han" in source]
    han_name = merge_names(han_parts[0] + han_parts[1] if len(han_parts) > 1 else None, full_parts.get("han"))
    partner = collect_name_part("partner")
    return {
        Attribute.GIVEN_NAME: [main_given, nickname, partner.replace("", None)],
        Attribute.MIDDLE_NAME: [
            merge_names(read_column("middle_name").str.replace_all(" ", ""), collect_name_part("middle"))
        ],
        Attribute.FAMILY_NAME: [main_family, former_family, collect_name_part("inner_family")],
        Attribute.NAME_SUFFIX: [merge_names(read_column("name_suffix"), collect_name_part("suffix"))],
        Attribute.HAN_NAME: [han_name],
        Attribute.COUPLE: [partner.replace("", UNNAMED_PARTNER)],
        Attribute.ORGANISATION_NAME: [merge_names(read_column("organisation_name"), organisation_name)],
        Attribute.SEX: [
            merge_names(
                read_column("sex"), read_column("salutation").str.extract(SEX_ANNOTATION), collect_name_part("sex")
            )
        ],
    }


def extract_given_and_family(standardized: pl.DataFrame, fields: Sequence[Field]) -> tuple[pl.Series, pl.Series]:
    columns: dict[str, Sequence[str]] = {
        field.semantic_type: [other.name for other in fields if other.semantic_type == field.semantic_type]
        for field in fields
    }
    slots = extract_names(standardized, columns, has_organisations=False)
    return slots[Attribute.GIVEN_NAME][0], slots[Attribute.FAMILY_NAME][0]


def coalesce(columns: Iterable[pl.Series], row_count: int) -> pl.Series:
    """Return each row's first non-null value. Without any column, all `row_count` values are null."""
    filled = [column for column in columns if column.count()]
    if len(filled) > 1:
        return pl.select(pl.coalesce(filled)).to_series()
    return filled[0] if filled else pl.Series(dtype=pl.String).clear(row_count)


def _parse_names(names: pl.Series, parse_words: Callable[[pl.Series], dict[str, pl.Series]]) -> dict[str, pl.Series]:
    """Return the parts that some value has. A name of one word is its own `name`, and needs no parsing."""
    indexes = names.str.contains(" ", literal=True).arg_true()
    if not len(indexes):
        return {"name": names}
    annotated = names.gather(indexes)
    bare = annotated.str.replace(_ANNOTATIONS, "")
    parts = parse_words(bare.str.replace(_SUFFIX, "")) | {
        "suffix": bare.str.extract(_SUFFIX),
        "sex": annotated.str.extract(SEX_ANNOTATION),
        "partner": annotated.str.extract(PARTNER_ANNOTATION),
        "han": annotated.str.extract(HAN_ANNOTATION),
    }
    return {
        part: (names.clone() if part == "name" else names.clear(len(names))).scatter(indexes, values)
        for part, values in parts.items()
        if values.count() or part == "name"
    }


def _parse_given_names(names: pl.Series) -> dict[str, pl.Series]:
    middle_words = _join_middle_words(names.str.extract(" (.+)$"))
    return {"name": names.str.extract("^([^ ]+)"), "middle": middle_words, "last": names.str.extract(" ([^ ]{3,})$")}


def _parse_family_names(names: pl.Series) -> dict[str, pl.Series]:
    return {"name": _join_family_words(names)}


def _parse_full_names(names: pl.Series) -> dict[str, pl.Series]:
    inner_words = names.str.extract("^[^ ]+ (.+) [^ ]+$")
    return {
        "name": names.str.extract("^([^ ]+)$"),
        "given": names.str.extract("^([^ ]+) "),
        "middle": _join_middle_words(inner_words),
        "family": names.str.extract(" ([^ ]+)$"),
        # The first of two family names, which is often written alone.
        "inner_family": inner_words.str.extract("([a-z]{4,})$"),
    }


def _join_middle_words(names: pl.Series) -> pl.Series:
    return names.str.replace_all(rf"\b{build_word_pattern('name_particles')}\b| ", "").replace("", None)


def _join_family_words(names: pl.Series) -> pl.Series:
    return names.str.replace(_PARTICLES, "").str.replace_all(" ", "", literal=True)


def _select_single_word(full_parts: dict[str, pl.Series], family: pl.Series) -> pl.Series | None:
    """A whole name of one word is taken for a given name, unless it repeats the family name."""
    single_word = full_parts["name"]
    return single_word.set(single_word.eq_missing(family), None) if single_word.count() else None


def _infer_from_email(given_names: pl.Series, family: pl.Series, emails: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Complete the names of records without a family name whose address is `given.family@` or `family.given@`."""
    indexes = (family.is_null() & emails.is_not_null()).arg_true()
    if not len(indexes):
        return given_names, family
    first, second, explicit_value = pl.col("1"), pl.col("2"), pl.col("explicit_value")
    first_is_given, second_is_given = (
        (word == explicit_value).fill_null(word.is_in(load_given_names())) for word in (first, second)
    )
    local_parts = emails.gather(indexes).str.extract_groups("^([a-z]{2,})[._]([a-z]{2,})[0-9]*@").struct.unnest()
    names = local_parts.with_columns(explicit_value=given_names.gather(indexes)).select(
        given=pl.when(first_is_given).then(first).when(second_is_given).then(second).otherwise(explicit_value),
        family=pl.when(first_is_given).then(second).when(second_is_given).then(first),
    )
    return given_names.clone().scatter(indexes, names["given"]), family.clone().scatter(indexes, names["family"])
