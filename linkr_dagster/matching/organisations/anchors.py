"""What a table's least ambiguous pairs show about its columns and its entities, before EM is run."""

from collections.abc import Sequence

import numpy as np

from linkr_dagster.arrays import Bools
from linkr_dagster.matching.organisations.columns import MIN_CHAIN_SHARE
from linkr_dagster.matching.organisations.features import FeatureColumn, FeatureKind
from linkr_dagster.matching.organisations.gates import ComparedPairs, GateSwitches
from linkr_dagster.matching.organisations.phrases import DIFFERENT, EQUAL, MISSING, SUBSET, TYPO

# Fewer pairs than this show nothing.
_MIN_PAIRS = 8
# Above this share of names with a legal form, the records are legal persons rather than places.
_MAX_LEGAL_FORM_SHARE = 0.25


def _has_share(mask: Bools, min_share: float) -> bool:
    return len(mask) >= _MIN_PAIRS and bool(mask.mean() >= min_share)


def infer_feature_kinds(compared: ComparedPairs) -> list[FeatureKind]:
    """Return each feature's kind. A code is an `id`, whose difference is a conflict, only if it behaves like one."""
    name = compared.get_levels("name")
    is_same_address, is_other_address = compared.compare_addresses()
    has_contact = compared.has_exclusive_value("phone", "email", "bank")
    is_anchor = (name >= TYPO) & (is_same_address | (has_contact & ~is_other_address))
    kinds = [column.kind for column in compared.columns]
    for index, (levels, _) in enumerate(compared.observations):
        anchor_levels = levels[is_anchor & (levels != MISSING)]
        if (
            kinds[index] == "id"
            and _has_share(anchor_levels == DIFFERENT, 0.5)
            and (anchor_levels == EQUAL).sum() < _MIN_PAIRS
        ):
            kinds[index] = "reference"
        elif kinds[index] == "reference" and _has_share(name[levels == EQUAL] >= SUBSET, 0.7):
            kinds[index] = "id" if _has_share(anchor_levels >= TYPO, 0.9) else "reference"
        elif kinds[index] == "reference" and (levels == EQUAL).sum() >= _MIN_PAIRS:
            kinds[index] = "other"
    return kinds


def infer_switches(compared: ComparedPairs, has_place_header: bool) -> GateSwitches:
    name, ids = compared.get_levels("name"), compared.get_levels("id")
    is_relocated = (name == EQUAL) & compared.compare_addresses()[1] & ~compared.has_chain_name()
    has_omitted_word = compared.has_omitted_word()[compared.has_exclusive_value("id")]
    return GateSwitches(
        has_places=_has_places(compared.columns, has_place_header),
        has_relocations=_has_share(ids[is_relocated & (ids != MISSING)] >= TYPO, 0.9),
        has_omitted_words=bool(has_omitted_word.sum() >= _MIN_PAIRS)
        and _has_share(
            ids[compared.has_omitted_word() & compared.compare_addresses()[0] & (ids != MISSING)] >= TYPO, 0.7
        ),
    )


def count_relocated_pairs(compared: ComparedPairs) -> int:
    """Count the pairs that have one name and a contact or an account of their own, at two addresses."""
    is_same_entity = (compared.get_levels("name") >= TYPO) & compared.has_exclusive_value("phone", "email", "bank")
    return int((is_same_entity & compared.compare_addresses()[1] & (compared.get_levels("id") != DIFFERENT)).sum())


def _has_places(columns: Sequence[FeatureColumn], has_place_header: bool) -> bool:
    kinds, names = {column.kind for column in columns}, columns[0]
    if "bank" in kinds or not kinds & {"street", "coordinates"}:
        return False
    legal_form_share = sum(np.mean(column.codes >= 0) for column in columns if column.kind == "legal_form")
    if legal_form_share > _MAX_LEGAL_FORM_SHARE:
        return False
    has_chains = np.mean(names.is_context[names.codes[0]]) > MIN_CHAIN_SHARE
    return bool(has_place_header or "coordinates" in kinds or has_chains or not kinds & {"id", "domain", "legal_form"})
