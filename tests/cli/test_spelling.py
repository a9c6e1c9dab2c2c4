import pytest

from airflow_provider_serverless_sort.cli.spelling import with_flags
from airflow_provider_serverless_sort.engine.options import SortOptions


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            'Use invalid="last", null_values or dtypes={"a b": "text"}.',
            "Use --invalid last, --null-values or --dtype 'a b=text'.",
        ),
        ('Use null_values=["-", "n.a."].', "Use --null-values=- --null-values n.a.."),
        ("Use header_rows=2, or header=False.", "Use --header-rows 2, or --no-header."),
        ('With names=["a", "b c"] if', "With --name a --name 'b c' if"),
        (
            r"""Use escape="\\" or quote='"' or quote="'".""",
            r"""Use --escape '\' or --quote '"' or --quote "'".""",
        ),
        (r'Use delimiter="\t" or delimiter="\u0001".', r"Use --delimiter '\t' or --delimiter $'\x01'."),
        ("quote cannot be 'part_size': give one.", "--quote cannot be 'part_size': give one."),
        (
            "num_reducers cannot differ. Raise worker_memory.",
            "--reducers cannot differ. Raise --worker-memory.",
        ),
        ("Give names for its columns, and give a key.", "Give --name for its columns, and give a key."),
        (
            '"1,"a\\" b"" and "5" " are bad. Use escape="none".',
            '"1,"a\\" b"" and "5" " are bad. Use --escape none.',
        ),
        ("output_path cannot be ''.", "OUTPUT cannot be ''."),
    ],
)
def test_options_become_flags(message, expected):
    assert with_flags(message, SortOptions.definitions.values()) == expected


@pytest.mark.parametrize(
    "message",
    [
        '/data/job_id=7/part_size.csv, line 2: "header=True" in column "null_values" is bad.',
        's3://b/format="x"/job_id has the columns "a "job_id" b", "key=1".',
        "/my job_id files/a.csv has no header, so a key is a position.",
        "job_id.csv isn't there, and its format is unknown.",
    ],
)
def test_users_values_and_paths_stay(message):
    assert with_flags(message, given=[["/my job_id files"]]) == message
