"""Finds what two records state differently. Similarity cannot tell an item's variants from its duplicates."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from linkr_dagster.arrays import Bools, Ints, Pairs
from linkr_dagster.matching.text.attributes import compact_identifiers, extract_statements, load_attribute_words
from linkr_dagster.matching.text.vectors import ColumnRole, TextColumn

# The conflicts that a typo, a synonym or an omission can also cause.
WORDING_SUBJECTS = ("number", "code", "edition", "word", "house number")
# A code in more records than this names a product line or is a placeholder.
_MAX_CODE_FREQUENCY = 8
# A longer title is a listing padded with keywords, which two sellers of one item choose differently.
_MAX_CONCISE_WORD_COUNT = 12
# Different items often share a shorter title.
_MIN_EQUIVALENT_TOKEN_COUNT = 3
# A longer value is prose, which may list every variant.
_MAX_CONTEXT_LENGTH = 60
_MIN_TYPO_SIMILARITY, _MIN_SUBSTRING_LENGTH = 0.75, 3


@dataclass(frozen=True)
class Conflicts:
    """Each pair's first conflict."""

    # What differs, such as `colour`. Null where nothing does.
    subject: pl.Series
    column_index: Ints
    # Whether the conflict rules out a match. Any other may be a typo or a synonym, and is left for review.
    is_decisive: Bools

    @property
    def exists(self) -> Bools:
        return self.subject.is_not_null().to_numpy()


@dataclass(frozen=True)
class Statements:
    """What each record of a frame states in its titles, attribute columns and identifiers."""

    standardized: pl.DataFrame
    columns: tuple[TextColumn, ...]
    # The codes that were too frequent in training to identify an item.
    common_codes: pl.Series

    @cached_property
    def titles(self) -> pl.DataFrame:
        return extract_statements(self._join_columns("title"))

    @cached_property
    def descriptions(self) -> pl.DataFrame:
        """The titles and attribute columns together, since either may hold a record's size or colour."""
        has_attributes = any(column.role == "attribute" for column in self.columns)
        return extract_statements(self._join_columns("title", "attribute")) if has_attributes else self.titles

    @cached_property
    def identifiers(self) -> dict[int, pl.Series]:
        """By column index, without common codes."""
        return {
            index: values.set(values.is_in(self.common_codes.implode()).fill_null(False), None)
            for index, values in self._all_identifiers.items()
        }

    def with_columns(self, columns: tuple[TextColumn, ...], common_codes: pl.Series | None = None) -> Statements:
        """Return a copy that reuses the extracted titles. `columns` must have the same titles and attributes."""
        statements = replace(
            self, columns=columns, common_codes=self.common_codes if common_codes is None else common_codes
        )
        vars(statements).update(titles=self.titles, descriptions=self.descriptions)
        return statements

    def list_codes(self) -> pl.Series:
        """Return each code once for each title or identifier that contains it."""
        title_codes = self.titles["codes"].list.unique().explode()
        return pl.concat([title_codes, *self._all_identifiers.values()]).drop_nulls().rename("token")

    def find_common_codes(self) -> pl.DataFrame:
        counts = self.list_codes().value_counts()
        return counts.filter(pl.col("count") > _MAX_CODE_FREQUENCY).select("token").sort("token")

    def find_shared_identifiers(self, pairs: Pairs) -> Ints:
        """Return the index of a column in which the pair has an equal value that identifies one item, or else -1."""
        column_indexes = np.full(len(pairs), -1)
        for index, values in self.identifiers.items():
            if self.columns[index].proves_match:
                column_indexes[_to_mask(values.gather(pairs.left) == values.gather(pairs.right))] = index
        return column_indexes

    def has_shared_code(self, pairs: Pairs) -> Bools:
        """Whether the titles have a rare model code in common."""
        shared = self._rare_codes.gather(pairs.left).list.set_intersection(self._rare_codes.gather(pairs.right))
        return _to_mask(shared.list.len() > 0)

    def has_equivalent_titles(self, pairs: Pairs) -> Bools:
        """Whether the titles state the same things, apart from order, spelling and one added word."""
        titles, context = self.titles, self._context
        token_counts = (titles["words"].list.len() + titles["numbers"].list.len()).to_numpy()
        is_equivalent = np.minimum(token_counts[pairs.left], token_counts[pairs.right]) >= _MIN_EQUIVALENT_TOKEN_COUNT
        is_equivalent &= ~_find_extra_numbers(titles, context, pairs).any(axis=0)
        is_equivalent[is_equivalent] = count_unmatched_words(titles, context, pairs[is_equivalent]).sum(axis=0) <= 1
        return np.asarray(is_equivalent)

    def find_conflicts(self, pairs: Pairs, tolerated_subjects: Collection[str] = ()) -> Conflicts:
        """`tolerated_subjects` are those of `WORDING_SUBJECTS` that are not compared."""
        subject = pl.repeat(None, len(pairs), dtype=pl.String, eager=True)
        column_indexes, is_decisive = np.zeros(len(pairs), np.int64), np.zeros(len(pairs), bool)
        for column_index, attribute in self._compare_attributes(pairs):
            is_first = _to_mask(attribute.is_not_null()) & ~is_decisive
            column_indexes[is_first], is_decisive[is_first] = column_index, True
            subject = subject.fill_null(attribute)
        has_identifier = self.find_shared_identifiers(pairs) >= 0
        pending = np.flatnonzero(~is_decisive & ~has_identifier)
        for column_index, name, compare in self._list_comparisons():
            if len(pending) and name not in tolerated_subjects:
                is_different = compare(pairs[pending])
                subject.scatter(pending[is_different], name)
                column_indexes[pending[is_different]], pending = column_index, pending[~is_different]
        return Conflicts(subject, column_indexes, is_decisive & ~has_identifier)

    def _compare_attributes(self, pairs: Pairs) -> Iterator[tuple[int, pl.Series]]:
        for index, statements in self._attribute_columns.items():
            if self.columns[index].role == "attribute":
                yield index, _find_different_attribute(statements, pairs)
        yield self.title_index, _find_different_attribute(self.descriptions, pairs)

    def _list_comparisons(self) -> Iterator[tuple[int, str, Callable[[Pairs], Bools]]]:
        """Yield the column index, the subject and the test of each conflict that is not decisive."""
        for index, values in self.identifiers.items():
            if self.columns[index].refutes_match:
                yield index, "identifier", partial(_has_different_identifiers, values)
        for index, statements in self._attribute_columns.items():
            yield index, "number", partial(_has_different_numbers, statements, statements)
            yield index, "word", partial(has_different_words, statements)
            if self.columns[index].role == "attribute":
                yield index, "word", partial(_has_different_notations, statements)
        for index, house_numbers in self._house_numbers.items():
            yield index, "house number", partial(_has_different_values, house_numbers)
        yield self.title_index, "number", partial(_has_different_numbers, self.titles, self._context)
        yield self.title_index, "code", partial(_has_different_codes, self.titles, self._context)
        yield self.title_index, "edition", partial(_has_different_editions, self.titles)
        yield self.title_index, "word", self._has_different_title_words

    def _has_different_title_words(self, pairs: Pairs) -> Bools:
        """Whether each of two concise titles has a word that the other lacks in any spelling."""
        word_counts = self.titles["words"].list.len().to_numpy()
        is_concise = np.maximum(word_counts[pairs.left], word_counts[pairs.right]) <= _MAX_CONCISE_WORD_COUNT
        concise_pairs, is_different = pairs[is_concise], np.zeros(len(pairs), bool)
        unmatched_counts = count_unmatched_words(self.titles, self._context, concise_pairs)
        unmatched_shares = unmatched_counts / np.maximum(word_counts[[concise_pairs.left, concise_pairs.right]], 1)
        is_excused = self.has_shared_code(concise_pairs) & (unmatched_shares.min(axis=0) <= 0.5)
        is_excused &= self.columns[self.title_index].proves_match
        for house_numbers in self._house_numbers.values():
            # A site is known by its address, and its name is written loosely.
            is_excused |= _to_mask(
                house_numbers.gather(concise_pairs.left) == house_numbers.gather(concise_pairs.right)
            )
        is_different[is_concise] = (unmatched_counts > 0).all(axis=0) & ~is_excused
        return is_different

    @cached_property
    def _context(self) -> pl.DataFrame:
        """The columns in which a word, number or code of another record's title may be found."""
        has_labels = any(column.role == "label" for column in self.columns)
        context = (
            extract_statements(self._join_columns("title", "attribute", "label")) if has_labels else self.descriptions
        )
        # An identifier may hold the title's model code. Its letters and digits are no words or quantities.
        codes = [values.fill_null("") for values in self._all_identifiers.values()]
        # Other columns count only for exact words and numbers, since so much text resembles any word.
        short_values = [
            pl.when(values.str.len_bytes() <= _MAX_CONTEXT_LENGTH).then(values)
            for values in self._get_columns("text", "address")
        ]
        other_text = pl.concat_str(pl.repeat("", pl.len()), *short_values, separator=" ", ignore_nulls=True)
        return context.with_columns(
            compact=pl.concat_str("compact", *codes, separator=" "),
            all_words=pl.concat_list("words", other_text.str.extract_all("[a-z]+")),
            all_numbers=pl.concat_list("all_numbers", other_text.str.extract_all("[1-9][0-9]*")),
        )

    @cached_property
    def _attribute_columns(self) -> dict[int, pl.DataFrame]:
        return {
            index: extract_statements(self.standardized[column.name])
            for index, column in enumerate(self.columns)
            if column.role in ("attribute", "label")
        }

    @cached_property
    def _house_numbers(self) -> dict[int, pl.Series]:
        return {
            index: self.standardized[column.name].str.extract(r"\b([0-9]+)\b")
            for index, column in enumerate(self.columns)
            if column.role == "address"
        }

    @cached_property
    def _all_identifiers(self) -> dict[int, pl.Series]:
        return {
            index: compact_identifiers(self.standardized[column.name])
            for index, column in enumerate(self.columns)
            if column.role == "identifier"
        }

    @cached_property
    def _rare_codes(self) -> pl.Series:
        return self.titles["codes"].list.filter(~pl.element().is_in(self.common_codes.implode()))

    @cached_property
    def title_index(self) -> int:
        return next((index for index, column in enumerate(self.columns) if column.role == "title"), 0)

    def _get_columns(self, *roles: ColumnRole) -> list[pl.Series]:
        return [self.standardized[column.name] for role in roles for column in self.columns if column.role == role]

    def _join_columns(self, *roles: ColumnRole) -> pl.Series:
        values = self._get_columns(*roles)
        empty_strings = pl.repeat("", len(self.standardized))
        return pl.select(pl.concat_str(*values, empty_strings, separator=" ; ", ignore_nulls=True)).to_series()


def count_unmatched_words(statements: pl.DataFrame, context: pl.DataFrame, pairs: Pairs) -> Ints:
    """By side and pair: count the words of `statements` that the other record's `context` lacks.

    A translation of a listed word, a part of a compound, an abbreviation and a typo all count as present.
    """
    from rapidfuzz import process
    from rapidfuzz.distance import OSA, LCSseq

    positions, other_positions = np.r_[pairs.left, pairs.right], np.r_[pairs.right, pairs.left]
    word, other_word, other = pl.col("word"), pl.col("other_word"), pl.col("other")
    words = statements["words"].gather(positions).list.set_difference(context["all_words"].gather(other_positions))
    unmatched = (
        pl.DataFrame({"word": words, "other": other_positions})
        .with_row_index("side")
        .explode("word")
        .drop_nulls()
        .filter(
            ~pl.lit(context["attributes"])
            .gather(other)
            .list.contains(word.replace_strict(load_attribute_words(), default="")),
            (word.str.len_bytes() < _MIN_SUBSTRING_LENGTH)
            | ~pl.lit(context["compact"]).gather(other).str.contains(word, literal=True),
        )
    )
    spellings = (
        unmatched.with_row_index()
        .select(
            "index",
            "word",
            other_word=context["words"]
            .gather(unmatched["other"])
            .list.set_difference(statements["words"].gather(positions[unmatched["side"].to_numpy()])),
        )
        .explode("other_word")
        .drop_nulls()
        .with_columns(
            min_length=pl.min_horizontal(word.str.len_bytes(), other_word.str.len_bytes()),
            has_same_initial=word.str.head(1) == other_word.str.head(1),
        )
        .filter(pl.col("min_length") > 1, pl.col("has_same_initial") | (word.str.tail(2) == other_word.str.tail(2)))
    )
    word_lists = spellings["word"].to_list(), spellings["other_word"].to_list()
    is_typo = process.cpdist(*word_lists, scorer=OSA.normalized_similarity) >= _MIN_TYPO_SIMILARITY
    is_subsequence = process.cpdist(*word_lists, scorer=LCSseq.similarity) == spellings["min_length"].to_numpy()
    is_unmatched = np.ones(len(unmatched), bool)
    is_unmatched[
        spellings["index"].to_numpy()[is_typo | (is_subsequence & _to_mask(spellings["has_same_initial"]))]
    ] = False
    return np.bincount(unmatched["side"].to_numpy()[is_unmatched], minlength=len(positions)).reshape(2, len(pairs))


def _find_different_attribute(statements: pl.DataFrame, pairs: Pairs) -> pl.Series:
    """Name an attribute of which each record has a value that the other lacks."""
    left, right = (statements["attributes"].gather(side) for side in (pairs.left, pairs.right))
    left_names, right_names = (
        values.list.set_difference(other_values).list.eval(pl.element().str.extract("^([a-z]+)"))
        for values, other_values in ((left, right), (right, left))
    )
    return left_names.list.set_intersection(right_names).list.sort().list.first()


def has_different_words(statements: pl.DataFrame, pairs: Pairs) -> Bools:
    return np.asarray((count_unmatched_words(statements, statements, pairs) > 0).all(axis=0))


def _has_different_notations(statements: pl.DataFrame, pairs: Pairs) -> Bools:
    """Whether one value has only words and the other only numbers, as the sizes M and 42 do."""
    has_words, has_numbers = (_to_mask(statements[kind].list.len() > 0) for kind in ("words", "numbers"))
    notation = has_words.astype(np.int8) - has_numbers
    return np.asarray(notation[pairs.left] * notation[pairs.right] < 0)


def _has_different_values(values: pl.Series, pairs: Pairs) -> Bools:
    return _to_mask(values.gather(pairs.left) != values.gather(pairs.right))


def _has_different_identifiers(values: pl.Series, pairs: Pairs) -> Bools:
    """A value that contains the other has a prefix or a check digit."""
    left, right = pl.lit(values.gather(pairs.left)), pl.lit(values.gather(pairs.right))
    is_nested = left.str.contains(right, literal=True) | right.str.contains(left, literal=True)
    return _to_mask(pl.select(~is_nested).to_series())


def _find_extra_numbers(statements: pl.DataFrame, context: pl.DataFrame, pairs: Pairs) -> Bools:
    """By side and pair: whether `statements` has a number that the other record's `context` lacks."""
    numbers = statements["numbers"].gather(np.r_[pairs.left, pairs.right])
    extra_numbers = numbers.list.set_difference(context["all_numbers"].gather(np.r_[pairs.right, pairs.left]))
    return _to_mask(extra_numbers.list.len() > 0).reshape(2, len(pairs))


def _has_different_numbers(statements: pl.DataFrame, context: pl.DataFrame, pairs: Pairs) -> Bools:
    return np.asarray(_find_extra_numbers(statements, context, pairs).all(axis=0))


def _find_absent_tokens(tokens: pl.Series, context: pl.DataFrame, pairs: Pairs) -> Bools:
    """By side and pair: whether one of a record's `tokens` occurs nowhere in the other record's `context`."""
    sides = pl.DataFrame(
        {
            "token": tokens.gather(np.r_[pairs.left, pairs.right]),
            "text": context["compact"].gather(np.r_[pairs.right, pairs.left]),
        }
    )
    absent = sides.with_row_index().explode("token").filter(~pl.col("text").str.contains(pl.col("token"), literal=True))
    return np.bincount(absent["index"].to_numpy(), minlength=len(sides)).reshape(2, len(pairs)) > 0


def _has_different_codes(statements: pl.DataFrame, context: pl.DataFrame, pairs: Pairs) -> Bools:
    return np.asarray(_find_absent_tokens(statements["codes"], context, pairs).all(axis=0))


def _has_different_editions(statements: pl.DataFrame, pairs: Pairs) -> Bools:
    """A base model does not state its edition, so one side's `pro` or `mini` is enough."""
    return np.asarray(_find_absent_tokens(statements["editions"], statements, pairs).any(axis=0))


def _to_mask(values: pl.Series) -> Bools:
    return values.fill_null(False).to_numpy()
