"""Substring search over record cells. Each segment's search table is named after it, and is deleted with it."""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import polars as pl

from linkr_dagster.arrays import Ints
from linkr_dagster.comparators.folding import fold_text
from linkr_dagster.config.schemas import KEY, ROW, SOURCE, list_user_columns
from linkr_dagster.executors import select_executor
from linkr_dagster.store.bulk.segments import SegmentFile
from linkr_dagster.store.bulk.tables import BulkTable

# Change this name with the table's content, so that a table stored by an earlier release is not read.
_SEARCH_TABLE_NAME = "folded.search"
_CHUNK_ROW_COUNT = 50_000
_CELL_SEPARATOR, _ROW_SEPARATOR = "\x1f", "\0"
_ASCII_FOLDING = bytes.maketrans(f"{string.ascii_uppercase}\t\r\n".encode(), f"{string.ascii_lowercase}   ".encode())
_NUMBER_PATTERN = r"^[-+]?[0-9]+(\.[0-9]+)?$"
_PHONE_PATTERN = re.compile(r"(?<![^\s,;])(\(?\+?[0-9](?:[\s()./-]*[0-9]){6,19})(?![^\s,;])")
# A shorter number is not looked for at the end of a numeric cell, or without its prefix.
_MIN_NATIONAL_DIGITS = 8
_COUNTRY_CODE_LENGTHS = (1, 2, 3)
_TEXT, _EXACT_TOKENS = pl.col("text"), pl.col("exact_tokens")


def search_records(records: BulkTable, query: str) -> Ints:
    """Return the rows of `records` that match `query`, as `filter_search_table` defines it."""
    return records.gather_rows(lambda file: _get_search_function(file)(query))[ROW].to_numpy()


def prepare_search(records: BulkTable) -> None:
    for file in records.files:
        _get_search_table(file)


def filter_search_table(table: pl.DataFrame, query: str) -> pl.DataFrame:
    """Return the rows that contain every word of `query`, ignoring case, accents and punctuation.

    A numeric cell matches only as a whole, or as a phone number. A query without a word matches no row.
    """
    chunks = _PHONE_PATTERN.split(query)
    word_predicates, phone_numbers = _build_word_predicates(" ".join(chunks[::2])), chunks[1::2]
    if not word_predicates and not phone_numbers:
        return table.clear()
    table = _apply_predicates(table, word_predicates)
    for number in phone_numbers:
        # The digit groups may also be separate values, such as a house number and a postcode.
        word_matches = _apply_predicates(table, _build_word_predicates(number))
        phone_matches = _apply_predicates(table, [_build_phone_predicate(number)])
        table = pl.concat([word_matches, phone_matches]).unique(ROW, maintain_order=True)
    return table


def build_search_table(row_ids: pl.Series, cells: Sequence[pl.Series], references: pl.Series) -> pl.DataFrame:
    """Return a row for each of `row_ids`: its folded text cells, and its reference and numeric cells as they are."""
    columns = pl.DataFrame({str(index): _fold_non_ascii(cell) for index, cell in enumerate(cells)})
    is_number = columns.select(pl.all().str.contains(_NUMBER_PATTERN))
    words = [pl.when(~is_number[name]).then(pl.col(name)) for name in columns.columns]
    numbers = [pl.when(is_number[name]).then(pl.col(name)) for name in columns.columns if is_number[name].any()]
    exact_tokens = [pl.lit(""), pl.lit(references.str.to_lowercase()), *numbers, pl.lit("")]
    table = columns.select(
        row_ids.alias(ROW),
        text=pl.concat_str(words, separator=_CELL_SEPARATOR, ignore_nulls=True),
        exact_tokens=pl.concat_str(exact_tokens, separator=" ", ignore_nulls=True),
    )
    text_chunks = [chunk["text"] for chunk in table.iter_slices(_CHUNK_ROW_COUNT)]
    chunks = list(select_executor(len(table))(_fold_ascii, text_chunks))
    return table.with_columns(text=pl.concat(chunks, rechunk=True)) if chunks else table


def _fold_non_ascii(cells: pl.Series) -> pl.Series:
    """Fold the cells that have a non-ASCII character, and replace their non-ASCII punctuation with ASCII."""
    indices = (cells.str.len_bytes() != cells.str.len_chars()).arg_true()
    if indices.is_empty():
        return cells
    folded = fold_text(cells.gather(indices)).str.replace_all(r"[\p{P}--[:ascii:]]", "'")
    return cells.clone().scatter(indices, folded)


def _fold_ascii(text: pl.Series) -> pl.Series:
    """Convert ASCII letters to lower case, and remove ASCII punctuation.

    One `bytes.translate` over the joined rows avoids a regular expression match for each punctuation mark.
    """
    joined = text.str.replace_all(_ROW_SEPARATOR, " ", literal=True).str.join(_ROW_SEPARATOR).cast(pl.Binary).item()
    folded = pl.Series([joined.translate(_ASCII_FOLDING, string.punctuation.encode())]).cast(pl.String)
    return folded.str.split(_ROW_SEPARATOR).explode()


def _apply_predicates(table: pl.DataFrame, predicates: Sequence[pl.Expr]) -> pl.DataFrame:
    """Filter by one predicate at a time, so that only the first one scans every row."""
    for predicate in predicates:
        table = table.filter(predicate)
    return table


def _build_word_predicates(query: str) -> list[pl.Expr]:
    """Return a predicate for each word of `query`, the longest word first."""
    predicates = []
    for word in sorted(set(_iter_words(query)), key=len, reverse=True):
        fragments = _fold_non_ascii(pl.Series([word])).str.extract_all(r"[^[:punct:][:cntrl:]\s]+").item().to_list()
        if not fragments:
            continue
        # Where the query has punctuation, a cell may have punctuation, which is removed, or spaces.
        predicate = _TEXT.str.contains(" *".join(map(pl.escape_regex, fragments)))
        token = word if ":" in word or re.match(_NUMBER_PATTERN, word) else "".join(fragments)
        if ":" in token or re.match(_NUMBER_PATTERN, token):
            predicate |= _EXACT_TOKENS.str.contains(f" {token} ", literal=True)
        predicates.append(predicate)
    return predicates


def _iter_words(query: str) -> Iterator[str]:
    for word in pl.Series([query]).str.to_lowercase().item().split():
        # The key in SOURCE:ID may contain a comma.
        yield from [word] if ":" in word else re.split("[,;]", word)


def _build_phone_predicate(number: str) -> pl.Expr:
    """Match the digits of `number` in any grouping, with or without a country code or a trunk prefix."""
    digits = re.sub("[^0-9]", "", number.replace("(0)", ""))
    has_country_code = "+" in number or digits.startswith("00") or (len(digits) == 11 and digits.startswith("1"))
    if len(digits.lstrip("0")) < _MIN_NATIONAL_DIGITS:
        return _TEXT.str.contains(" *".join(digits)) | _EXACT_TOKENS.str.contains(f" {digits} ", literal=True)
    digits = digits.lstrip("0")
    text_patterns, token_patterns = [" *".join(digits)], [f"{digits} "]
    for length in _COUNTRY_CODE_LENGTHS if has_country_code else ():
        if len(national_digits := digits[length:]) >= _MIN_NATIONAL_DIGITS:
            # The national number must start the cell's number, or it would match under another area code.
            prefix = f"(?:^|[^0-9 ]) *(?:{digits[:length]} *)?0? *"
            text_patterns.append(prefix + " *".join(national_digits))
            token_patterns.append(f" 0?{national_digits} ")
    return _TEXT.str.contains("|".join(text_patterns)) | _EXACT_TOKENS.str.contains("|".join(token_patterns))


def _get_search_function(file: SegmentFile) -> Callable[[str], pl.DataFrame]:
    def find_rows(query: str) -> pl.DataFrame:
        return filter_search_table(_get_search_table(file), query)[[ROW]]

    # Cache the results: a steward pages through one search and acts on it, which changes no record.
    return file.get_cached("search_function", lambda: lru_cache(maxsize=32)(find_rows))


def _get_search_table(file: SegmentFile) -> pl.DataFrame:
    return file.get_mapped_table(_SEARCH_TABLE_NAME, _build_record_search_table)


def _build_record_search_table(records: pl.DataFrame) -> pl.DataFrame:
    cells = [records.get_column(name) for name in (KEY, *list_user_columns(records))]
    return build_search_table(records[ROW], cells, records.select(pl.format("{}:{}", SOURCE, KEY)).to_series())
