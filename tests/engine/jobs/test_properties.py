import json
import random
from collections import Counter
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine
from tests.support.random_tables import random_table, random_text

HERE = engine.Environment(in_process=True)


def random_tasks(rng):
    counts = {"num_mappers": rng.choice([1, 2, 3, 7, 25]), "num_reducers": rng.choice([1, 2, 5])}
    return counts | {"granularity": rng.choice([64, 64, 0.0001, 0.001])}


def check_random_table(seed, folder, environment=HERE):
    rng = random.Random(seed)
    table, unique = random_table(rng), 0
    options = table.options | random_tasks(rng)
    if rng.random() < 0.3:
        unique = rng.randint(1, len(options["key"]))
        options["unique_by"] = options["key"][:unique]
    (folder / "in.csv").write_bytes(table.data)
    if table.has_tied_spellings(unique):
        with pytest.raises(engine.SortError, match="spelled differently"):
            engine.sort(folder / "in.csv", folder / "out.csv", environment=environment, **options)
        options["dtypes"] = table.dtypes
    as_folder = rng.random() < 0.25
    result = engine.sort(
        folder / "in.csv", f"{folder}/out{'/' if as_folder else '.csv'}", environment=environment, **options
    )
    parts = [Path(part).read_bytes() for part in result.parts]
    assert all(part.startswith(table.top) for part in parts)
    assert table.top + b"".join(part[len(table.top) :] for part in parts) == table.expected(unique)
    checked = engine.validate(result.output_path, against=folder / "in.csv", environment=HERE, **options)
    assert (checked.rows, checked.sorted) == (result.rows, True)


@pytest.mark.parametrize("seed", range(300))
def test_output_equals_python_csv_and_sorted(seed, tmp_path):
    check_random_table(seed, tmp_path)


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_the_same_on_lithops(seed, tmp_path):
    check_random_table(seed, tmp_path, engine.Environment())


def check_random_json(seed, folder):
    rng = random.Random(seed)
    alphabet = rng.choice(["ab", 'a"\\/\n\t{}[],:', "aé\u07ff\u0800豆😀\x00"])

    def noise(depth=0):
        options = [lambda: random_text(rng, alphabet), rng.random, lambda: None, lambda: True]
        options += [
            lambda: [noise(1) for _ in range(rng.randrange(3))],
            lambda: {"ts": noise(1), "é": noise(1)},
        ]
        return rng.choice(options[:4] if depth else options)()

    rows = []
    for number in range(rng.choice([1, 10, 200])):
        ts = rng.choice(
            [rng.randrange(5), rng.uniform(-9, 9), 2**70 + rng.randrange(3), None][: 3 + bool(number)]
        )
        name = random_text(rng, alphabet)
        placed = rng.choice([("meta", {"x": noise(), "ts": ts}), ("meta.ts", ts)])
        members = [("é", name), ("ts", noise()), ("metadata", noise())]
        members += [placed] if ts is not None or rng.random() < 0.5 else [("meta", {"other": noise()})]
        rng.shuffle(members)
        separators = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
        text = json.dumps(dict(members), ensure_ascii=rng.random() < 0.5, separators=separators)
        rows.append((ts, name, text + rng.choice(["\n", "\r\n"])))
    (folder / "in.jsonl").write_bytes("".join(text for *_, text in rows).encode())
    engine.sort(
        folder / "in.jsonl",
        folder / "out.jsonl",
        key=["meta.ts", "é:desc"],
        environment=HERE,
        **random_tasks(rng),
    )
    rows.sort(key=lambda row: row[1], reverse=True)
    rows.sort(key=lambda row: (row[0] is None, row[0] or 0))
    assert (folder / "out.jsonl").read_bytes().decode() == "".join(text for *_, text in rows)


@pytest.mark.parametrize("seed", range(60))
def test_json_lines_equal_python_json_and_sorted(seed, tmp_path):
    check_random_json(seed, tmp_path)


@pytest.mark.parametrize("seed", range(20))
def test_lines_equal_sorted(seed, tmp_path):
    rng = random.Random(seed)
    lines = [bytes(rng.choices(b'ab,"\x01\t \xfd\xff', k=rng.choice([0, 1, 5, 300]))) for _ in range(200)]
    (tmp_path / "in.txt").write_bytes(b"\n".join([b"first", *lines, b"last"]))
    engine.sort(tmp_path / "in.txt", tmp_path / "out.txt", environment=HERE, **random_tasks(rng))
    assert (tmp_path / "out.txt").read_bytes() == b"\n".join(sorted([b"first", *lines, b"last"])) + b"\n"


@pytest.mark.parametrize("seed", range(10))
def test_terasort_orders_by_ten_bytes_stably(seed, tmp_path):
    rng = random.Random(seed)
    records = [
        bytes(rng.choices(b"\x00\n\xff", k=10)) + rng.randbytes(90) for _ in range(rng.choice([1, 900]))
    ]
    (tmp_path / "in").write_bytes(b"".join(records))
    engine.sort(tmp_path / "in", tmp_path / "out", format="terasort", environment=HERE, **random_tasks(rng))
    assert (tmp_path / "out").read_bytes() == b"".join(sorted(records, key=lambda record: record[:10]))


def check_damaged(seed, folder):
    """Whatever the bytes are, every way of splitting them gives the same output or the same clear error."""
    rng = random.Random(seed)
    table = random_table(rng)
    name, data, options = "in.csv", bytearray(table.data[:3000]), table.options
    if rng.random() < 0.3:
        line = b'{"a": {"b": "x\\u00e9\\n", "c": [1, {"b": "}"}]}, "a.d": -1.5e3}\n'
        name, data, options = "in.jsonl", bytearray(line * 9), {"key": ["a.b", "a.d"]}
    for _ in range(rng.choice([1, 2, 30])):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.randrange(3)] = rng.choices(b'"\\,;\t\r\n {}[:u0\x00\xff', k=rng.randrange(3))
    (folder / name).write_bytes(data)
    outcomes = []
    for tasks in ({}, random_tasks(rng)):
        try:
            engine.sort(folder / name, folder / "out", invalid="last", environment=HERE, **options, **tasks)
            outcomes.append((folder / "out").read_bytes())
        except engine.SortError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]
    if isinstance(outcomes[0], bytes):
        assert Counter(outcomes[0].translate(None, blank := bytes(range(33)))) == Counter(
            data.translate(None, blank)
        )


@pytest.mark.parametrize("seed", range(100))
def test_damaged_input_loses_nothing_and_fails_alike(seed, tmp_path):
    check_damaged(seed, tmp_path)
