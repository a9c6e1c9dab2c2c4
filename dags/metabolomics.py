"""Annotate the metabolites in an imaging mass spectrometry data set: peaks, the sort by m/z, scores and FDR.

With the first two fields empty, it generates a **synthetic** tissue section and annotates that.
"""

import os

from airflow.sdk import DAG, Param, task

from airflow_provider_serverless_sort import metabolomics
from airflow_provider_serverless_sort.operators import (
    AnnotateOperator,
    ImzMLToPeaksOperator,
    ServerlessSortOperator,
    path_inside,
    task_environment,
)
from airflow_provider_serverless_sort.operators.exceptions import AirflowFailException

BASE = os.environ.get("SERVERLESS_SORT_BASE", os.path.expanduser("~/serverless-sort"))
TEXT = ["null", "string"]

FORM = {
    "imzml": Param(None, type=TEXT, title="imzML file", description=f"In {BASE}. Empty: synthetic data"),
    "formulas": Param(
        None, type=TEXT, title="Formulas", description="One a line, or a table with a formula column"
    ),
    "output": Param("metabolomics", type="string", minLength=1, title="Output folder"),
    "polarity": Param(
        "as declared",
        enum=["as declared", "positive", "negative"],
        title="Polarity",
        description="Choose one if the file declares none",
    ),
    "adducts": Param(
        None, type=TEXT, title="Adducts", description="Empty: +H, +Na, +K or, in negative mode, -H, +Cl"
    ),
    "ppm": Param(3, type="number", minimum=0.01, maximum=100, title="Tolerance in ppm"),
    "resolving_power": Param(140_000, type="number", minimum=1000, title="Resolving power at m/z 200"),
}

# One run at a time, since runs with the same output folder share its peaks.
with DAG(
    "metabolomics", doc_md=__doc__, schedule=None, params=FORM, max_active_runs=1, tags=["serverless-sort"]
):

    @task(multiple_outputs=True)
    def read_form(params=None):
        output = path_inside(BASE, params["output"]).removesuffix("/")
        if params["imzml"] and params["formulas"]:
            imzml, formulas = path_inside(BASE, params["imzml"]), path_inside(BASE, params["formulas"])
        elif params["imzml"] or params["formulas"]:
            raise AirflowFailException("Give both an imzML file and formulas, or neither for synthetic data.")
        else:
            with task_environment() as environment:
                data = metabolomics.generate(f"{output}/synthetic/", access=environment.output_access)
            imzml, formulas = data.imzml_path, data.formulas_path
        return {
            "imzml": imzml,
            "formulas": formulas,
            "peaks": f"{output}/peaks/",
            "segments": f"{output}/segments/",
            "output": output,
            "polarity": params["polarity"].removeprefix("as declared"),
            "adducts": params["adducts"] or "",
        }

    form = read_form()
    peaks = ImzMLToPeaksOperator(task_id="peaks", imzml_path=form["imzml"], output_path=form["peaks"])
    sort = ServerlessSortOperator(
        task_id="sort", input_path=peaks.output["output_path"], output_path=form["segments"], key="mz"
    )
    AnnotateOperator(
        task_id="annotate",
        peaks_path=sort.output["output_path"],
        formulas_path=form["formulas"],
        output_path=form["output"],
        polarity=form["polarity"],
        adducts=form["adducts"],
        ppm="{{ params.ppm }}",
        resolving_power="{{ params.resolving_power }}",
    )
