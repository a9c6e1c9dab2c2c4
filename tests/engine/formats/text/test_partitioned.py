"""Text that stays byte for byte, with `partition_by` and with keys that only folders have."""

import json
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import CheckFailed, DataError, UsageError
from tests.support.arrow_tables import HERE, sort_here

FOLDERS = {"a/b": "a%2Fb", "é x": "é x", "007": "007", "7": "7", "": "__HIVE_DEFAULT_PARTITION__"}


def by_folder(result):
    found = defaultdict(list)
    for part in result.parts:
        found[str(Path(part).parent.relative_to(result.output_path))].append(Path(part).read_text())
    return found


@pytest.mark.parametrize("seed", range(8))
def test_each_partition_has_its_records_in_key_order(seed, tmp_path):
    rng = random.Random(seed)
    header = "" if seed % 2 else "p,ts,k,n\n"
    lines = []
    expected = defaultdict(list)
    for number in range(rng.choice([3, 2000])):
        time = datetime(1969, 12, 30, tzinfo=UTC) + timedelta(hours=rng.randrange(90), microseconds=seed)
        spelled = time.astimezone(timezone(timedelta(hours=rng.randint(-9, 9)))).isoformat()
        row = {"p": rng.choice(list(FOLDERS)), "ts": spelled, "k": rng.randrange(20), "n": number}
        lines.append((",".join(map(str, row.values())) if header else json.dumps(row)) + "\n")
        expected[f"ts_day={time.date()}/p={FOLDERS[row['p']]}"].append((row["k"], number))
    source = tmp_path / ("in.csv" if header else "in.jsonl")
    source.write_text(header + "".join(lines))
    output = f"{tmp_path}/out/"
    tasks = {"num_mappers": rng.randint(1, 4), "num_reducers": rng.randint(1, 4)}
    result = sort_here(source, output, key="k", partition_by=["day(ts)", "p"], **tasks)
    assert by_folder(result) == {
        folder: [header + "".join(lines[number] for _, number in sorted(rows))]
        for folder, rows in expected.items()
    }
    assert engine.validate(output, key="k", against=source, environment=HERE).rows == len(lines)
    assert engine.read_range(output, 3, 4).num_rows == sum(
        3 <= k <= 4 for rows in expected.values() for k, _ in rows
    )
    if len(lines) > 3:
        with pytest.raises(CheckFailed):
            engine.validate(output, key="n", environment=HERE)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("mappers", [1, 4])
def test_folders_columns_are_keys_and_partitions(suffix, mappers, tmp_path):
    def text(*keys):
        if suffix == "jsonl":
            return "".join(f'{{"k":{k}}}\n' for k in keys)
        return "k,v\n" + "".join(f"{k},x\n" for k in keys)

    for folder, keys in {"n=10/c=x": (1, 4), "n=9/c=x": (5, 2), "n=9/c=y": (3, 2)}.items():
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / f"a.{suffix}").write_text(text(*keys))
    options = {"num_mappers": mappers, "header": True} if suffix == "csv" else {"num_mappers": mappers}
    output = tmp_path / f"out.{suffix}"
    for settings, keys in (
        ({"key": "N"}, (5, 2, 3, 2, 1, 4)),
        ({"key": ["n:desc", "k"]}, (1, 4, 2, 2, 3, 5)),
        ({"key": ["n", "k"], "dtypes": {"n": "text"}}, (1, 4, 2, 2, 3, 5)),
        ({"key": ["n", "k"], "unique_by": ["n", "k"]}, (2, 3, 5, 1, 4)),
    ):
        sort_here(tmp_path / "in", output, **settings, **options)
        assert output.read_text() == text(*keys)
    result = sort_here(tmp_path / "in", f"{tmp_path}/out/", key="k", partition_by="c", **options)
    assert by_folder(result) == {"c=x": [text(1, 2, 4, 5)], "c=y": [text(2, 3)]}
    engine.validate(f"{tmp_path}/out/", key="k", against=tmp_path / "in", environment=HERE)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("k,t\n1,2027-01-01\n2,soon\n", {"key": "k"}, 'line 3: "soon"'),
        ("k,t\n1,10:30:00\n", {"key": "k"}, "times of day"),
        ("k,t,t_day\n1,2027-01-01,x\n", {"key": "k"}, "as a column of the input is"),
        ("k,t\n", {"format": "lines"}, "no columns"),
    ],
)
def test_what_cannot_be_partitioned_is_refused(text, options, words, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises((DataError, UsageError), match=words):
        sort_here(tmp_path / "in.csv", f"{tmp_path}/out/", partition_by="day(t)", **options)


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("own_first", [True, False])
def test_json_takes_a_folders_value_only_where_a_record_has_none(own_first, tmp_path):
    own, bare = '{"k":1,"y":1}\n', '{"k":2,"about":{"y":0}}\n'
    names = ["t/y=1/a.jsonl", "t/y=1/b.jsonl"]
    write_files(tmp_path, dict(zip(names, [own, bare] if own_first else [bare, own], strict=True)))
    (tmp_path / "new.jsonl").write_text('{"k":3,"y":2}\n')
    inputs = [tmp_path / "t", tmp_path / "new.jsonl"]
    result = engine.sort(inputs, f"{tmp_path}/out/", key="k", partition_by="y", environment=HERE)
    assert by_folder(result) == {"y=1": [own + bare], "y=2": ['{"k":3,"y":2}\n']}


def test_a_folders_invalid_key_is_not_blamed_on_records(tmp_path):
    write_files(tmp_path, {f"t/y={y}/a.csv": "k,v\na,1\n" for y in ("1", "2", "soon")})
    with pytest.raises(DataError, match='"soon" in column "y"'):
        sort_here(tmp_path / "t", tmp_path / "out.csv", key="y", rejects_path=tmp_path / "r.jsonl")


def test_a_folders_column_is_not_taken_for_a_value_or_a_nested_member_of_its_name(tmp_path):
    text = '{"k":1,"m":{"ts":"2027-01-01","y":0},"about":"y"}\n'
    write_files(tmp_path, {"t/y=1/m.ts_day=2027-01-01/a.jsonl": text})
    table = f"{tmp_path}/t/"
    with pytest.raises(UsageError, match='"y" is only in folder names'):
        sort_here(table, table, key="k", mode="overwrite")
    result = sort_here(table, table, key="k", mode="overwrite", partition_by=["y", "month(m.ts)"])
    assert by_folder(result) == {"y=1/m.ts_month=2027-01": [text]}
