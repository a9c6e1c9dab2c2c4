import random
import zlib

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import CheckFailed

HERE = engine.Environment(in_process=True)


def validate(folder, output, source=None, **options):
    (folder / "out.csv").write_text("k,v\n" + "".join(f"{row}\n" for row in output))
    (folder / "in.csv").write_text("k,v\n" + "".join(f"{row}\n" for row in source or []))
    against = source and folder / "in.csv"
    return engine.validate(folder / "out.csv", against=against, environment=HERE, **{"key": "k"} | options)


def test_the_checksum_is_the_sum_of_crcs(tmp_path):
    rng = random.Random(0)
    rows = [f"{row},{rng.randbytes(row % 30).hex()}" for row in range(500)]
    checksum = f"{sum(zlib.crc32(row.encode() + bytes([10])) for row in rows):x}"
    assert validate(tmp_path, rows, rows[::-1], num_mappers=4).summary() == {
        "rows": 500,
        "checksum": checksum,
        "sorted": True,
    }


@pytest.mark.parametrize("row", range(1, 12))
def test_disorder_is_found_wherever_the_splits_fall(tmp_path, row):
    rows = [f"{number},x" for number in range(10, 22)]
    rows[row - 1 : row + 1] = rows[row], rows[row - 1]
    with pytest.raises(CheckFailed, match=f"line {row + 2}: this record is out of order") as failure:
        validate(tmp_path, rows, num_mappers=5)
    assert (failure.value.result.rows, failure.value.result.sorted) == (12, False)


@pytest.mark.parametrize("output", [["1,a"], ["1,a", "2,c"], ["1,a", "2,b", "2,b"]])
def test_a_lost_changed_or_doubled_record_fails(tmp_path, output):
    with pytest.raises(CheckFailed, match="does not hold the records"):
        validate(tmp_path, output, ["2,b", "1,a"])


def test_a_repeat_in_a_key_of_inferred_type_points_to_dtypes(tmp_path):
    with pytest.raises(CheckFailed, match=r"line 3: .* Give any dtypes"):
        validate(tmp_path, ["007,a", "7,b"], unique_by="k")
    assert validate(tmp_path, ["007,a", "7,b"], unique_by="k", dtypes={"k": "text"}).rows == 2


def test_unique_by_wants_exactly_the_first_row_of_each(tmp_path):
    source, options = ["1,5", "2,1", "1,7"], {"key": ["k", "v:desc"], "unique_by": "k"}
    assert validate(tmp_path, ["1,7", "2,1"], source, **options).rows == 2
    with pytest.raises(CheckFailed, match="does not hold the records"):
        validate(tmp_path, ["1,5", "2,1"], source, **options)
    with pytest.raises(CheckFailed, match="repeats a key"):
        validate(tmp_path, ["1,7", "1,5", "2,1"], **options)


@pytest.mark.parametrize(
    ("layout", "checksum"), [("text", "1fddb1c5b17"), ("gensort", "1f5dfb3631a"), ("hadoop", "1f9ffe645ec")]
)
def test_teragen_sorts_with_no_options_and_keeps_its_checksum(tmp_path, layout, checksum):
    engine.teragen(tmp_path / "in", rows=1000, layout=layout)
    engine.sort(tmp_path / "in", tmp_path / "out", num_mappers=3, num_reducers=2, environment=HERE)
    assert engine.validate(tmp_path / "out", against=tmp_path / "in").checksum == checksum


def test_a_plan_describes_the_input_and_writes_nothing(tmp_path):
    data = "Title\nid;when\n" + "".join(f"{row};{1 + row % 28}.02.2024\n" for row in range(10_000))
    (tmp_path / "in.csv").write_text(data)
    plan = engine.plan(tmp_path / "in.csv", key="when:desc")
    assert (plan.inferred["delimiter"], plan.inferred["columns"], plan.optimal_p) == (";", ["id", "when"], 1)
    assert plan.key_readings == ['Key "when": dates with the day first, descending.']
    assert plan.rows == pytest.approx(10_000, rel=0.1)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_plan_counts_the_work_of_writing_parquet(tmp_path):
    (tmp_path / "in.csv").write_text("k,v\n" + "1,some text\n" * 500_000)
    text, parquet = (
        engine.plan(tmp_path / "in.csv", key="k", output_format=kind) for kind in ("csv", "parquet")
    )
    assert parquet.forecast.seconds > text.forecast.seconds


@pytest.mark.parametrize("padding", ["", "xx"])
def test_sorted_records_that_start_with_hashes_are_no_comments(padding, tmp_path):
    keys = ["##a", "##b", "#ab", "#ac", *(f"k{n:02}" for n in range(40))]
    (tmp_path / "sorted.tsv").write_text("".join(f"{key}\tv\n" for key in keys) + f"zzz\tv{padding}\n")
    assert engine.validate(tmp_path / "sorted.tsv", key=0, header=False).rows == len(keys) + 1
