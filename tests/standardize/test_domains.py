import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkr_dagster.config.domains import Dictionary, DomainConfig
from linkr_dagster.errors import LinkrError
from linkr_dagster.registries import DOMAINS, FunctionError
from linkr_dagster.standardize.domains import apply_domains, register_domain
from linkr_dagster.standardize.values import STANDARDIZERS, standardize_values

BUILT_IN = [name for name in DOMAINS.list_names() if not DOMAINS.is_user_defined(name)]


def apply_to_values(values, *names, dictionaries=None, **domains):
    configs = {name: DomainConfig(**options) for name, options in domains.items()}
    return apply_domains(pl.Series("column", values, pl.String), names, configs, dictionaries or {}).to_list()


@pytest.mark.parametrize(
    ("domain", "variants", "expected"),
    [
        ("person_name", ["Maas, Joren", "Dr. JÖREN  Maas", "Jo\u0308ren Maas"], "joren maas"),
        ("organisation_name", ["Brae & Tarn Ltd.", "The Brae and Tarn Co", "BRAE & TARN, L.L.C."], "brae and tarn"),
        ("organisation_name", ["Müller GmbH & Co. KG", "Muller S.A."], "muller"),
        ("organisation_name", ["Limited"], "limited"),
        ("organisation_name", ["ООО «Йошкар»"], "йошкар"),
        ("address", ["Hauptstr. 5", "Hauptstraße 5", "Haupt Str 5", "Haupt-Strasse 5", "Hauptstr.5"], "haupt st 5"),
        ("address", ["4 Alder Street, Marlow", "4 alder st. marlow", "4 Alder Str Marlow"], "4 alder st marlow"),
        ("address", ["Strasser Weg 2"], "strasser weg 2"),
        ("date", ["27/08/1971", "Aug 27, 1971", "19710827", "1971年8月27日"], "1971-08-27"),
        ("date", ["04/09/1966", "4.9.1966"], "04/09/1966"),
        ("date_day_first", ["04/09/1966"], "1966-09-04"),
        ("date_month_first", ["04/09/1966"], "1966-04-09"),
        ("birth_date", ["1900-01-01", "01/01/1900"], None),
        ("postal_code", ["00912", "00912-0071"], "00912"),
        ("email", ["Ilse <IM@Mail.example>"], "im@mail.example"),
        ("phone", ["+44 20 7946 0018", "020 7946 0018"], "2079460018"),
        ("identity_number", ["ab-007 1", "AB0071"], "ab0071"),
        ("text", [" Crème—brûlée™! "], "creme brulee"),
        ("trim", [" A \t b\u00a0"], "A b"),
        ("title", ["ilse MAAS"], "Ilse Maas"),
        ("digits", ["no. 00-71", "٠٠٧١"], "0071"),
    ],
)
def test_variants_have_one_standard_form(domain, variants, expected):
    assert apply_to_values(variants, domain) == [expected] * len(variants)


@pytest.mark.parametrize("domain", ["person_name", "organisation_name", "address", "text", "lower", "trim"])
def test_non_latin_scripts_are_preserved(domain):
    names = ["андрей ёлкин", "王小明", "हिन्दी", "محمد", "がっこう", "김민준", "αθήνα"]
    assert apply_to_values(names, domain) == names


def test_sorted_words_ignores_word_order_and_accents():
    names = ["Ávila Moreno", "Avila Moreno", "Moreno Avila"]
    assert apply_to_values(names, "person_name", "sorted_words") == ["avila moreno"] * 3


@pytest.mark.parametrize(
    ("domain", "semantic_type"),
    [("person_name", "full_name"), ("phone", "phone"), ("email", "email"), ("postal_code", "postcode")],
)
def test_domain_matches_the_standardizer_of_its_semantic_type(domain, semantic_type):
    values = ["Maas Jr., Jören", "+1 (404) 555-0171 x12", "IM@Mail.example", "30412-0071", None]
    assert (
        apply_to_values(values, domain) == standardize_values(pl.Series(values), STANDARDIZERS[semantic_type]).to_list()
    )


@pytest.mark.parametrize("domain", [*BUILT_IN, "custom"])
@settings(derandomize=True, deadline=None, max_examples=15)
@given(values=st.lists(st.none() | st.text(max_size=10) | st.text("019/-, .strЙé\u0301", max_size=12), max_size=4))
def test_result_is_independent_of_other_values_and_never_empty(domain, values):
    custom_domain = {"stop_words": ["s"], "synonyms": {"r": "t"}, "ignore": "-"}
    batch_results = apply_to_values(values, domain, custom=custom_domain)
    assert batch_results == [apply_to_values([value], domain, custom=custom_domain)[0] for value in values]
    assert all(value is None or value.strip(" ") for value in batch_results)


def test_deduplicated_long_column_matches_short_column():
    values = ["Hauptstr. 5", None, " ", "-", "4 Alder Road"]
    assert apply_to_values(values * 6000, "address") == apply_to_values(values, "address") * 6000


def test_stop_words_match_at_word_boundaries():
    organisations = ["Vincero Inc.", "Incline Tools", "Inc", "Zinc inc inc"]
    assert apply_to_values(organisations, "organisation", organisation={"stop_words": "inc"}) == [
        "vincero",
        "incline tools",
        None,
        "zinc",
    ]
    assert apply_to_values(organisations[:2], "organisation", organisation={"base": "trim", "stop_words": "inc"}) == [
        "Vincero",
        "Incline Tools",
    ]


def test_synonyms_take_the_longest_phrase_and_are_not_replaced_twice():
    dictionaries = {
        "banks": Dictionary(stop_words=("of",), synonyms={"BoT": ("Bank of Tarn",), "bank": ("bk", "банк")})
    }
    values = ["bank of tarn", "BOT", "Bk. of Brae", "БАНК Тарн", "bkx"]
    actual = apply_to_values(values, "custom", custom={"dictionaries": "banks"}, dictionaries=dictionaries)
    assert actual == ["BoT", "BoT", "bank brae", "bank тарн", "bkx"]


def test_stop_word_matches_in_the_base_domain_form():
    assert apply_to_values(["4 Alder Street"], "custom", custom={"base": "address", "stop_words": "Street"}) == [
        "4 alder"
    ]


def test_edits_apply_in_order():
    custom_domain = {"base": "upper", "replace": {".": "$1"}, "patterns": {"^SKU-0*([0-9]+)": "${1}"}, "ignore": "-^"}
    assert apply_to_values(["sku-0071-a.^"], "custom", custom=custom_domain) == ["71A$1"]


def test_configuration_errors_name_the_cause():
    with pytest.raises(LinkrError, match="a -> b -> a"):
        apply_to_values([], "a", a={"base": "b"}, b={"base": "a"})
    with pytest.raises(LinkrError, match="Did you mean 'address'"):
        apply_to_values([], "adress")
    with pytest.raises(LinkrError, match="unknown dictionary 'firms'"):
        apply_to_values([], "a", a={"dictionaries": "firms"})


def test_user_domain_is_called_once_per_distinct_non_empty_value():
    received_values = []
    register_domain("noted", lambda value: received_values.append(value) or (value[::-1] if value != "x" else None))
    assert apply_to_values(["ab", None, " ", "ab", "x"], "noted") == ["ba", None, None, "ba", None]
    assert received_values == ["ab", "x"]


def test_user_domain_error_carries_the_raw_value():
    register_domain("halved", lambda value: str(int(value) // 2))
    with pytest.raises(FunctionError, match="'halved' failed on 'two'") as error_info:
        apply_to_values(["4", " TWO"], "trim", "custom", custom={"base": ["lower", "halved"]})
    assert error_info.value.values == (" TWO",)
    register_domain("counted", len)
    with pytest.raises(FunctionError, match="must return text or None"):
        apply_to_values(["4"], "counted")
