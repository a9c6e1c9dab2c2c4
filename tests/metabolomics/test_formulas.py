import pytest

from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.metabolomics.formulas import FormulaError, parse_adduct, parse_formula
from airflow_provider_serverless_sort.metabolomics.options import SearchOptions
from airflow_provider_serverless_sort.metabolomics.search import choose_search


@pytest.mark.parametrize(
    "text", ["C6H12O6", "O6C6H12", " C6 H12\u00a0O6\r\n", "C₆H₁₂O₆", "(CH2O)6", "HOCH2[CH(OH)]4CHO"]
)
def test_spellings_of_glucose(text):
    assert parse_formula(text) == (("C", 6), ("H", 12), ("O", 6))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("2C21H12O7", "multiple"),
        ("CuSO4.5H2O", "mixture"),
        ("[13C]H4", "labelled"),
        ("C¹³CH6", "labelled"),
        ("C5H14NO+", "charge"),
        ("c6h12o6", "capital"),
        ("C6H1206", "letter O"),
        ("CH3C00H", "letter O"),
        ("CH4 1", "unexpected"),
        ("C5H9O2R", "R is not an element"),
        ("MeOH", "Me is not an element"),
        ("(C2H4)n", "unexpected"),
        ("C(H2]", "brackets"),
        ("CH2)", "brackets"),
        ("(CH2", "brackets"),
        ("NaN", "missing"),
        ("()", "no atoms"),
        ("C" + "9" * 400, "heavier"),
        ("Sn40Te30", "isotopologues"),
        ("CH" * 1000, "longer"),
    ],
)
def test_what_is_no_formula_says_why(text, reason):
    with pytest.raises(FormulaError, match=reason):
        parse_formula(text)


@pytest.mark.parametrize(
    ("text", "name", "gains", "losses"),
    [
        ("+NH4", "+NH4", {"H": 4, "N": 1}, {}),
        ("[M+Na]+", "+Na", {"Na": 1}, {}),
        ("M\N{MINUS SIGN}H", "-H", {}, {"H": 1}),
        ("-H2O+H", "-H2O+H", {}, {"H": 1, "O": 1}),
        ("+2Na-H", "+2Na-H", {"Na": 2}, {"H": 1}),
        ("[M]+", "M", {}, {}),
    ],
)
def test_adducts(text, name, gains, losses):
    adduct = parse_adduct(text)
    assert (adduct.name, dict(adduct.gains), dict(adduct.losses)) == (name, gains, losses)


def search_for(declared, polarity, adducts, ppm, resolving_power):
    options = SearchOptions(
        "f.csv", "out/", polarity=polarity, adducts=adducts, ppm=ppm, resolving_power=resolving_power
    )
    return choose_search(declared, options)


@pytest.mark.parametrize("given", ["+H,+K", "+H +K", "+H; +K; M+H", ["+H", "+K"], "[M + H]+ [M+K]+"])
def test_lists_of_adducts(given):
    search = search_for(None, " Positive", given, "3", "2.8e5")
    assert [adduct.name for adduct in search.adducts] == ["+H", "+K"]
    assert (search.polarity, search.ppm, search.resolving_power) == ("positive", 3, 280_000)


def test_the_declared_polarity_chooses_the_adducts():
    assert [adduct.name for adduct in search_for("negative", "", "", 3, 1e5).adducts] == ["-H", "+Cl"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, None, None, 3, 1e5), "declares no polarity"),
        (("negative", "positive", None, 3, 1e5), "declares negative"),
        ((None, "both", None, 3, 1e5), "'positive' or 'negative'"),
        ((None, "positive", "[M-H]-", 3, 1e5), "cannot be seen"),
        ((None, "positive", "[M+2H]2+", 3, 1e5), "singly charged"),
        ((None, "positive", "[2M+H]+", 3, 1e5), "singly charged"),
        ((None, "positive", "+Xx", 3, 1e5), "not an element"),
        ((None, "positive", None, "nan", 1e5), "ppm"),
        ((None, "positive", None, 3, 0), "resolving_power"),
    ],
)
def test_wrong_options(arguments, message):
    with pytest.raises(UsageError, match=message):
        search_for(*arguments)
