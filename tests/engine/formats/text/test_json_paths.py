"""Dotted paths, where names have dots in them too."""

import json
import random

import pytest

from airflow_provider_serverless_sort.engine.formats.text.scanner import Dialect, Scanner, buffer_of


def scanned_values(row, paths):
    line = json.dumps(row).encode() + b"\n"
    scanner = Scanner(Dialect("jsonl"), paths, room=1)
    scanned = scanner.scan(buffer_of(line), 0, len(line), len(line))
    return [scanner.values(scanned, path)[0].decode() for path in paths]


def leaves(row, prefix=""):
    for name, value in row.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def random_name(rng, parts):
    return ".".join(rng.choices("ab", k=rng.randint(0, parts)))


def random_object(rng, depth):
    """Only the names of strings end in "s", so that no path to one leads to an object."""
    row = {}
    for _ in range(rng.randrange(5)):
        if depth and rng.random() < 0.5:
            row[random_name(rng, 3)] = random_object(rng, depth - 1)
        else:
            row[f"{random_name(rng, 2)}.s".removeprefix(".")] = f"\n{rng.random()}"
    return row


def check_json_paths(seed):
    rng = random.Random(seed)
    row = random_object(rng, 3)
    first_values = dict(reversed(list(leaves(row))))
    paths = [*first_values, *(f"{random_name(rng, 4)}.s" for _ in range(20))]
    assert scanned_values(row, paths) == [first_values.get(path, "") for path in paths]


@pytest.mark.parametrize("block", range(5))
def test_a_path_finds_the_first_value_whose_names_spell_it(block):
    for seed in range(100 * block, 100 * block + 100):
        check_json_paths(seed)


def test_a_path_does_not_go_on_from_the_middle_of_a_dotted_name():
    """Both paths would write out the one long value, for which the buffer has room only once."""
    long = "\n" + "x" * 100_000
    assert scanned_values({"a.b": {}, "b.c": long}, ["a.b.c", "b.c"]) == ["", long]
