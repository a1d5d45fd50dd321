import polars as pl
import pytest

from linkr_dagster.comparators.phonetics import encode_phonetic, register_phonetic
from linkr_dagster.registries import FunctionError

for_each_phonetic = pytest.mark.parametrize("name", ["soundex", "metaphone", "nysiis"])


def compute_codes(name, *values):
    return encode_phonetic(pl.Series(values, dtype=pl.String), name).to_list()


def test_textbook_codes():
    assert compute_codes("soundex", "Robert", "Ashcraft", "Tymczak", "Pfister") == ["R163", "A261", "T522", "P236"]
    assert compute_codes("metaphone", "Smith", "Knight") == ["SM0", "NT"]
    assert compute_codes("nysiis", "Bishop", "Knight") == ["BASAP", "NAGT"]


@for_each_phonetic
def test_null_or_empty_value_has_no_code(name):
    assert compute_codes(name) == []
    assert compute_codes(name, None, "", " ") == [None] * 3
    assert compute_codes(name, None, "Lee", " ")[::2] == [None] * 2


@for_each_phonetic
def test_non_latin_scripts_digits_and_symbols_have_distinct_codes(name):
    actual = compute_codes(
        name, "Иванов", "Петров", "王伟", "李娜", "محمد", "Σοφία", "12", "19", "-", "?", "y", "w", "\ue000"
    )
    assert all(actual)
    assert len(set(actual)) == len(actual)


@for_each_phonetic
def test_code_ignores_case_accents_spaces_and_script(name):
    assert compute_codes(name, "Ávila", "van der Berg", "O'Neil", "Иванов") == compute_codes(
        name, "AVILA", "Vanderberg", "oneil", "Ivanov"
    )


def test_user_function_is_called_once_per_distinct_value(isolated_registries, score):
    received_values = []
    register_phonetic("initial", lambda value: received_values.append(value) or value[0].strip("?"))
    assert compute_codes("initial", "ab", None, "ab", "?", " ") == ["a", None, "a", None, None]
    assert received_values == ["ab", "?"]
    assert score("word", "ab", "ax", phonetic="initial") == 0.8


def test_words_without_a_code_do_not_match_phonetically(isolated_registries, score):
    register_phonetic("silent", lambda value: None)
    assert score("word", "ab", "ax", phonetic="silent") == 0


def test_invalid_user_code_names_the_function_and_value(isolated_registries):
    register_phonetic("length", len)
    with pytest.raises(FunctionError, match="phonetic function 'length' failed on 'ab'"):
        compute_codes("length", "ab")
