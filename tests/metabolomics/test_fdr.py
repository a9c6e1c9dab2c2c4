import numpy as np
import pytest

from airflow_provider_serverless_sort.metabolomics.fdr import false_discovery_rates
from airflow_provider_serverless_sort.metabolomics.formulas import parse_adduct, parse_formula
from airflow_provider_serverless_sort.metabolomics.ions import list_ions

NEGATIVE = [parse_adduct("-H"), parse_adduct("+Cl")]


@pytest.mark.parametrize("seed", range(5))
def test_against_the_plain_definition(seed):
    random = np.random.default_rng(seed)
    targets, decoys = random.random(60).round(1), (random.random((60, 20)) ** 6).round(2)
    rates = {s: ((decoys >= s).sum() + 1) / 20 / ((targets >= s).sum() + 1) for s in {*targets, *decoys.flat}}
    wanted = [min(rate for s, rate in rates.items() if s <= score) for score in targets]
    assert false_discovery_rates(targets, decoys) == pytest.approx(wanted)


def decoy_names(formulas):
    ions = list_ions([parse_formula(formula) for formula in formulas], NEGATIVE)
    return {
        (formulas[ions.formula[target]], ions.adducts[ions.adduct[target]].name): {
            (formulas[ions.formula[decoy]], ions.adducts[ions.adduct[decoy]].name) for decoy in row
        }
        for targets, decoys in zip(ions.targets, ions.decoys, strict=True)
        for target, row in zip(targets, decoys, strict=True)
    }


def test_each_target_has_twenty_decoys_of_its_formula_whatever_else_is_listed():
    drawn = decoy_names(["C6H12O6", "CCl4", "C3H7NO2"])
    assert ("CCl4", "-H") not in drawn
    assert len({frozenset(adduct for _, adduct in decoys) for decoys in drawn.values()}) == 5
    for (formula, _), decoys in drawn.items():
        assert len(decoys) == 20
        assert all(own == formula and adduct != "+Cl" for own, adduct in decoys)
    assert decoy_names(["C3H7NO2", "C6H12O6"]).items() <= drawn.items()
