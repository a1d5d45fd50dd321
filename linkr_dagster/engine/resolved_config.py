"""How a matcher's sources become one table: the configured settings, and those inferred from the data."""

from collections.abc import Mapping
from typing import Annotated

import polars as pl

from linkr_dagster.config.base import Settings, stored_as
from linkr_dagster.config.matchers import MatcherConfig, ScorerName
from linkr_dagster.config.rules import KeyConfig
from linkr_dagster.config.schemas import CHANGED_AT, KEY, RECORDS, SOURCE, STANDARDIZED
from linkr_dagster.config.semantic_types import SURVIVORSHIP_GROUPS
from linkr_dagster.config.sources import SourceConfig
from linkr_dagster.engine.mixed_tables import OrganisationRows, split_mixed_table
from linkr_dagster.engine.serialization import StoredField
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.executors import Executor
from linkr_dagster.matching.columns.alignment import align_columns
from linkr_dagster.matching.core.linked import build_link_columns
from linkr_dagster.matching.explanation import explain_mixed_table, explain_scorer
from linkr_dagster.matching.registry import choose_scorer, load_learner
from linkr_dagster.matching.rules.forms import FieldVariant, list_field_variants
from linkr_dagster.matching.rules.templates import resolve_domains, resolve_rules
from linkr_dagster.standardize.domains import apply_domains
from linkr_dagster.standardize.fields import infer_fields
from linkr_dagster.standardize.inference import infer_semantic_types
from linkr_dagster.standardize.placeholders import is_placeholder, replace_placeholders_with_null
from linkr_dagster.standardize.sampling import sample_values
from linkr_dagster.standardize.values import STANDARDIZERS, standardize_values

# A record key is usually a serial number, on which two sources agree only by chance. These types are exceptions.
_DISCRIMINATIVE_KEY_TYPES = {"email", "full_name", "given_name", "family_name", "street"}
# A placeholder that links many records is among a column's most frequent values.
_MAX_FREQUENT_VALUES = 1000
_SAMPLE_SIZE = 50_000
_IDENTIFIER_TYPES = {"email", "phone", "identity_number", "bank"}


class ResolvedConfig(Settings):
    matcher: Annotated[MatcherConfig, stored_as("matcher")]
    sources: Annotated[dict[str, SourceConfig], stored_as("sources")]
    # For each source that has records, the field to which each of its columns maps.
    alignment: Annotated[dict[str, dict[str, str]], stored_as("alignment")] = {}  # noqa: RUF012
    fields: Annotated[tuple[StoredField, ...], stored_as("fields")] = ()
    scorer: Annotated[ScorerName, stored_as("scorer")] = "people"
    # Set if a table of people also has many organisations, which their own scorer matches.
    organisation_rows: Annotated[OrganisationRows | None, stored_as("organisation_rows")] = None
    # The fields in which configured rules matched records on a placeholder such as 99999, at training time.
    placeholder_fields: Annotated[tuple[str, ...], stored_as("standing_in")] = ()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(field for columns in self.alignment.values() for field in columns.values()))

    @property
    def content_columns(self) -> list[str]:
        """The columns that describe the entity, as opposed to record metadata."""
        compared_fields = {field.name for field in self.fields if field.semantic_type != "ignore"}
        return [name for name in self.columns if name in compared_fields or name not in self._metadata_fields]

    @property
    def field_groups(self) -> list[list[str]]:
        groups = (
            [field.name for field in self.fields if field.semantic_type in semantic_types]
            for semantic_types in SURVIVORSHIP_GROUPS.values()
        )
        return [group for group in groups if len(group) > 1]

    @property
    def duplicate_free(self) -> list[str]:
        return [name for name, source in self.sources.items() if source.duplicate_free]

    @property
    def scorer_explanation(self) -> str | None:
        """Which scorer is in use and why, in one sentence. None if the matcher has rules."""
        if self.matcher.has_rules:
            return None
        if self.organisation_rows:
            return explain_mixed_table(self.organisation_rows.routing_rule.deciding_columns)
        return explain_scorer(self.scorer, self.fields, is_configured=self.matcher.scorer is not None)

    @property
    def _key_fields(self) -> set[str]:
        return {
            field
            for name, columns in self.alignment.items()
            for column, field in columns.items()
            if column.casefold() in (key.strip().casefold() for key in self.sources[name].key)
        }

    @property
    def _metadata_fields(self) -> set[str]:
        link = self.matcher.link
        field_names = {link.column} if link and link.column else set()
        for name, columns in self.alignment.items():
            source = self.sources[name]
            # The columns of a composite key often describe the entity, as a name and a birth date do.
            metadata_columns = [*(source.key if len(source.key) == 1 else ()), source.changed_at, source.deleted_flag]
            folded_names = {column.strip().casefold() for column in metadata_columns if column}
            field_names |= {field for column, field in columns.items() if column.casefold() in folded_names}
        return field_names

    def align_sources(self, tables: Mapping[str, pl.DataFrame]) -> ResolvedConfig:
        """Map every column of `tables` to a field. Existing mappings are retained."""
        ordered_tables = {name: tables[name] for name in self.sources if name in tables}
        alignment = align_columns(ordered_tables, self.matcher.align, stored=self.alignment)
        merged = {name: self.alignment.get(name, {}) | alignment.get(name, {}) for name in self.sources}
        return self.model_copy(update={"alignment": {name: columns for name, columns in merged.items() if columns}})

    def assemble_records(self, tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
        """Concatenate `tables` under the field names. Tables sorted by key yield records sorted by identity."""
        schema = {name: RECORDS[name] for name in (SOURCE, KEY, CHANGED_AT)} | dict.fromkeys(self.columns, pl.String())
        source_tables = [
            tables[name]
            .rename(self.alignment[name], strict=False)
            .with_columns(pl.lit(name).alias(SOURCE))
            .match_to_schema(schema, missing_columns="insert", extra_columns="ignore")
            for name in sorted(tables)
        ]
        return pl.concat([pl.DataFrame(schema=schema), *source_tables]).rechunk()

    def infer_fields(self, records: pl.DataFrame) -> ResolvedConfig:
        """Infer each field's semantic type, and the scorer, where they are not configured."""
        configured_types = self.matcher.fields
        blocking_keys = map(KeyConfig.from_setting, (*self.matcher.keys, *self.matcher.extra_keys))
        compared_fields = (rule_field.field for rule in self.matcher.rules for rule_field in rule.fields)
        for name in (
            *configured_types,
            *self.matcher.standardize,
            *compared_fields,
            *(key_part.field for blocking_key in blocking_keys for key_part in blocking_key.components),
        ):
            if name not in self.columns:
                raise LinkrError(t"the matcher names an {describe_unknown_name('field', name, self.columns)}")
        metadata_columns = [
            name for name in self.columns if name in self._metadata_fields and name not in configured_types
        ]
        dropped_fields = {
            name
            for name, semantic_type in infer_semantic_types(records[:, metadata_columns]).items()
            if semantic_type not in _DISCRIMINATIVE_KEY_TYPES
        }
        data = records[[SOURCE, *(name for name in self.columns if name not in dropped_fields)]]
        fields = infer_fields(data, configured_types)
        if self.matcher.has_rules:
            rule_config = self.model_copy(update={"fields": fields})
            return ResolvedConfig(
                matcher=self.matcher,
                sources=self.sources,
                alignment=self.alignment,
                fields=fields,
                scorer=self.scorer,
                placeholder_fields=rule_config._find_placeholder_fields(records),
            )
        scorer = self.matcher.scorer or choose_scorer(data, fields, configured_types)
        if scorer == "events":
            # A record key such as a transaction's id tells two equal purchases apart.
            data = records[
                [SOURCE, *(name for name in self.columns if name in data.columns or name in self._key_fields)]
            ]
        fields = load_learner(scorer).refine_fields(data, fields, configured_types)
        organisation_rows = None
        # A configured blocking key names fields that only one of the two kinds may have.
        can_split = not (self.matcher.keys or self.matcher.extra_keys) and (
            scorer == "people" or (scorer == "organisations" and not self.matcher.scorer)
        )
        if can_split and (split := split_mixed_table(data, scorer, fields, configured_types)):
            scorer, (fields, organisation_rows) = "people", split
        return self.model_copy(update={"fields": fields, "scorer": scorer, "organisation_rows": organisation_rows})

    def _find_placeholder_fields(self, records: pl.DataFrame) -> tuple[str, ...]:
        semantic_types, placeholder_fields = {field.name: field.semantic_type for field in self.fields}, []
        for form in dict.fromkeys(
            FieldVariant(rule_field.field, rule_field.domain)
            for rule in self.matcher.rules
            for rule_field in rule.fields
        ):
            counts = sample_values(records[form.field], _SAMPLE_SIZE).alias("value").value_counts()
            frequent_values = counts.filter(pl.col("count") > 1).top_k(_MAX_FREQUENT_VALUES, by=["count", "value"])[
                "value"
            ]
            semantic_type = semantic_types.get(form.field, "text")
            placeholders = frequent_values.filter(
                is_placeholder(standardize_values(frequent_values, STANDARDIZERS[semantic_type]), semantic_type)
            )
            if self._apply_domains(placeholders, form).count():
                placeholder_fields.append(form.field)
        return tuple(dict.fromkeys(placeholder_fields))

    def _apply_domains(self, raw_values: pl.Series, form: FieldVariant) -> pl.Series:
        domains = (*self.matcher.standardize.get(form.field, ()), *form.domains)
        domains_and_types = {*domains, *(field.semantic_type for field in self.fields if field.name == form.field)}
        if self.matcher.has_rules and domains_and_types & _IDENTIFIER_TYPES:
            raw_values = replace_placeholders_with_null(raw_values)
        raw_values = raw_values if domains else raw_values.str.strip_chars()
        return apply_domains(raw_values, domains, resolve_domains(self.matcher), self.matcher.dictionaries).alias(
            form.column
        )

    def standardize_records(self, records: pl.DataFrame, executor: Executor) -> pl.DataFrame:
        """Return the values that the scorer compares. Each output row depends only on its input row."""
        matcher = self.matcher

        def clean_form(form: FieldVariant) -> pl.Series:
            return self._apply_domains(records[form.field], form)

        if matcher.has_rules:
            values = pl.DataFrame(
                list(executor(clean_form, list_field_variants(resolve_rules(matcher, self.fields), matcher)))
            )
        else:
            cleaned_columns = executor(clean_form, [FieldVariant(name, ()) for name in matcher.standardize])
            cleaned_records = records.with_columns(*cleaned_columns)
            if self.organisation_rows:
                values = self.organisation_rows.standardize_records(cleaned_records, self.fields, executor)
            else:
                values = load_learner(self.scorer).standardize_records(cleaned_records, self.fields, executor)
        links = build_link_columns(records, matcher.link).get_columns() if matcher.link else []
        return records[STANDARDIZED.names()].with_columns(*values.drop(STANDARDIZED.names(), strict=False), *links)
