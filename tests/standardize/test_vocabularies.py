import subprocess
import sys

import polars as pl
import pytest

from linkr_dagster.standardize.inference import infer_semantic_types
from linkr_dagster.standardize.vocabularies import load_all_given_names, load_given_names


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("Jörg, Dietmar, Waltraud, Hannelore", "given_name"),
        ("Thibaut, Aurélie, Benoît, Margaux", "given_name"),
        ("Thiago, Leandro, Heloísa, Vitória", "given_name"),
        ("Maciej, Grzegorz, Łukasz, Wojciech", "given_name"),
        ("Дмитрий, Светлана, Людмила, Аркадий", "given_name"),
        ("Frankreich, Österreich, Dänemark, Ungarn", "country"),
        ("Uruguay, Morocco, Costa Rica, Thailand", "country"),
        ("UK, USA, DE, Scotland", "country"),
        ("NSW, TX, British Columbia, New Mexico", "region"),
        ("Bayern, Thüringen, Baden-Württemberg, Hessen", "region"),
        ("Rojo, Blanco, Verde, Amarillo", "text"),
        ("李丽, 黎莉, 厉俐, 李娜", "text"),
    ],
)
def test_type_is_inferred_from_values_without_a_header(values, expected):
    assert infer_semantic_types(pl.DataFrame({"column_1": values.split(", ")})) == {"column_1": expected}


@pytest.mark.parametrize("name", ["summer", "milan", "israel", "spencer"])
def test_ambiguous_given_name_is_listed_but_excluded_from_type_inference(name):
    assert name in load_all_given_names()
    assert name not in load_given_names()


def test_importing_inference_does_not_import_faker():
    script = "import sys, linkr_dagster.standardize.inference; print(*sys.modules)"
    assert "faker" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
