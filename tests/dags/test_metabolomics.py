import pytest

from airflow_provider_serverless_sort.metabolomics import generate
from tests.support.airflow_home import DAGS
from tests.support.spectra import SMALL, read_annotations


@pytest.fixture
def run(airflow_home, tmp_path):
    def run(state="success", **conf):
        variables = {"SERVERLESS_SORT_BASE": str(tmp_path)}
        result = airflow_home.run(DAGS / "metabolomics.py", conf=conf, variables=variables)
        assert result.state == state, result.log
        return result

    return run


def test_it_runs_out_of_the_box(run, tmp_path):
    tasks = run().tasks
    assert tasks["peaks"].xcom["rows"] == tasks["sort"].xcom["rows"] > 1_000_000
    counts = tasks["annotate"].xcom
    assert 108 <= counts["fdr_5"] <= counts["fdr_10"] <= counts["fdr_20"] < 150
    assert "Synthetic data" in (tmp_path / "metabolomics/report.html").read_text()


def test_the_form_takes_a_labs_own_files(run, tmp_path):
    data = generate(tmp_path / "lab", SMALL)
    files = {"imzml": "lab/synthetic.imzML", "formulas": "lab/synthetic_formulas.csv"}
    counts = run(**files, output="found/", adducts="+Na", ppm=2.5, polarity="positive").tasks["annotate"].xcom
    table = read_annotations(tmp_path / "found/annotations.csv", data.planted)
    assert counts["ions"] == 40
    assert table.planted.sum() == sum(adduct == "+Na" for _, adduct in data.planted) > 0


@pytest.mark.parametrize(
    ("conf", "message"),
    [({"imzml": "a.imzML"}, "Give both"), ({"imzml": "../a.imzML", "formulas": "f"}, "not a path inside")],
)
def test_a_wrong_form_stops_the_run(run, conf, message):
    assert message in run("failed", **conf).log
