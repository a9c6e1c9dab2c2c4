import pytest

from airflow_provider_serverless_sort.engine.errors import DataError
from airflow_provider_serverless_sort.engine.storage import Access
from airflow_provider_serverless_sort.metabolomics import formula_list
from airflow_provider_serverless_sort.metabolomics.formula_list import read_formula_list
from tests.support.spectra import SHARED, needs_shared


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8"):
        (tmp_path / "list").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_formula_list(str(tmp_path / "list"), Access(), encoding)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,formula\nglucose,C6H12O6\nalanine,C3H7NO2\n",
        "\ufeffname;FORMULA\r\nglucose;C6H12O6\r\n;\r\n\r\nalanine;C3H7NO2",
        "Formula\tname\t\rC6H12O6\tglucose\t\rC3H7NO2\talanine\t\r",
        'Our panel, 2026\n\n"name", "Molecular Formula"\n"glucose", "C6H12O6"\n alanine , C3H7NO2 \n',
        "Formulas,,\n\n,name,formula\n,glucose,C6H12O6\n,alanine,C3H7NO2\n",
        "sep=|\nname|sum_formula\nglucose|C6H12O6\nalanine|C3H7NO2\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    found = read(text)
    assert [(m.formula, m.rows) for m in found.molecules] == [
        ("C6H12O6", (("glucose",),)),
        ("C3H7NO2", (("alanine",),)),
    ]
    assert (found.columns, found.rejected) == (("name",), ())


@pytest.mark.parametrize("text", ["CH4\nH2O", 'formula\n"CH4"\n\nH2O\n', '\ufeff"CH4",,\r\n,,\r\nH2O,,\r\n'])
def test_one_formula_a_line(read, text):
    found = read(text)
    assert ([m.formula for m in found.molecules], found.rejected) == (["CH4", "H2O"], ())


def test_isomers_are_one_molecule_and_no_row_is_lost(read):
    found = read('id,formula\n"a\nb",C6H12O6\nc,(CH2O)6\nc,(CH2O)6\nd,C5H9R\ne\n')
    assert [(m.formula, m.rows) for m in found.molecules] == [("C6H12O6", (("a\nb",), ("c",)))]
    assert [(row.line, row.formula) for row in found.rejected] == [(6, "C5H9R"), (7, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no formula"),
        ("glucose,C6H12O6\n", 'Line 1.*headed "formula"'),
        ('formula,name\nCH4,"methane\nH2O,water\n', "line 2: a quote"),
        ("formula,name\nCH4,méthane\n".encode("cp1252"), "cp1252"),
        ("formula\nCH4\n".encode("utf-16"), "utf-16"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_lists_that_cannot_be_read(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_another_encoding(read):
    assert read("formula,name\nCH4,méthane\n".encode("utf-16"), "utf-16").molecules[0].rows == (("méthane",),)


def test_the_limit(read, monkeypatch):
    monkeypatch.setattr(formula_list, "MAX_FORMULAS", 2)
    with pytest.raises(DataError, match="more than 2 distinct"):
        read("CH4\nH2O\nCO2\n")


@needs_shared
def test_chebi():
    found = read_formula_list(str(SHARED / "chebi_formulas.txt"), Access())
    assert [row.formula for row in found.rejected] == ["2C21H12O7"]
    assert len(found.molecules) == 13_504
