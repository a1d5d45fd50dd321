import polars as pl
import pytest

from linkr_dagster.comparators.comparator import make_comparator
from linkr_dagster.config.domains import Dictionary

IBM = {"IBM": "International Business Machines"}


@pytest.mark.parametrize(
    ("left", "right", "options", "expected"),
    [
        ("Ávila Moreno", "moreno,  AVILA", {}, 1),
        ("A\u0301vila Søren Straße", "Ávila Soren STRASSE", {}, 1),
        ("ΟΔΥΣΣΕΥΣ", "Οδυσσεύς", {}, 1),
        ("O’Brien O´Neil Acme™", "OBrien O'Neil Acme", {}, 1),
        ("सीता", "सुता", {}, 0),
        ("が", "か", {}, 0),
        ("ann ann lee", "ann lee", {}, 0.8),
        ("--", "--", {}, 0),
        ("I.B.M.", "IBM", {}, 0),
        ("I.B.M.", "IBM", {"ignore": "."}, 1),
        ("xée", "xe", {"ignore": "É"}, 1),
        ("Vincero Inc.", "vincero", {"stop_words": "inc"}, 1),
        ("Incline Tools", "line tools", {"stop_words": "inc"}, 0.5),
        ("Inc", "Inc", {"stop_words": "inc"}, 0),
        ("Brae S.A. and Co", "Brae", {"stop_words": ["and co", "s.a.", ""]}, 1),
        ("Bob Lee", "Lee Bobby", {"synonyms": {"Robert": ["Bob", "Bobby"]}}, 1),
        ("Bob Lee", "Robert Lee", {"synonyms": {"Robert": "Bob"}, "synonym_weight": 0.5}, 0.75),
        ("Bob Robert", "Robert", {"synonyms": {"Robert": "Bob"}, "synonym_weight": 0.5}, 2 / 3),
        ("IBM UK", "UK International Business Machines", {"synonyms": IBM}, 1),
        ("Machines, International Business", "International Business Machines", {"synonyms": IBM}, 1),
        ("BoA", "Bank of Arran", {"synonyms": {"boa": "bank of arran"}, "stop_words": "of"}, 1),
        ("Ann Smith", "Ann Smyth", {}, 0.5),
        ("Ann Smith", "Ann Smyth", {"sound_alike_weight": 0.5}, 0.75),
        ("Robert", "Rupert", {"phonetic": "soundex"}, 0.8),
        ("Robert", "Rupert", {"phonetic": "metaphone"}, 0),
        ("Smith Smyth", "Smithe", {"phonetic": "soundex"}, 1.6 / 3),
        ("Flat 12", "Flat 19", {"phonetic": "soundex"}, 0.5),
        ("Jon", "John", {"synonyms": {"john": "jon"}, "synonym_weight": 0.3, "phonetic": "soundex"}, 0.8),
        ("Jon", "John", {"synonyms": {"john": "jon"}, "synonym_weight": 0.9, "phonetic": "soundex"}, 0.9),
        ("a b", "a b c d", {"min_word_ratio": 0.5}, 2 / 3),
        ("a b", "a b c d e", {"min_word_ratio": 0.5}, 0),
        ("北京大学", "北京 清华", {}, 0.5),
        ("ABC商事", "商事 abc", {}, 1),
        ("北京有限公司", "北京", {"stop_words": "有限公司"}, 1),
    ],
)
def test_word_comparator_gives_expected_symmetric_score(left, right, options, expected, score):
    assert score("word", left, right, **options) == score("word", right, left, **options) == pytest.approx(expected)


def test_named_dictionaries_apply():
    dictionaries = {"firms": Dictionary(stop_words="ltd", synonyms={"brothers": "bros"})}
    options = {"dictionaries": ["firms"], "synonym_weight": 0.5}
    scores = make_comparator("word", options, dictionaries)(pl.Series(["Tarn Bros. Ltd"]), pl.Series(["Tarn Brothers"]))
    assert scores.tolist() == [0.75]
