import pytest

from airflow_provider_serverless_sort import engine

HERE = engine.Environment(in_process=True)


@pytest.fixture
def sort_bytes(tmp_path):
    """Sorts bytes whole and in several splits, checks that both agree, and gives the output."""

    def run(data, name="in.csv", **options):
        source, outputs = tmp_path / name, []
        source.write_bytes(data.encode() if isinstance(data, str) else data)
        target = tmp_path / f"out{source.suffixes[0]}"
        for tasks in ({}, {"num_mappers": 5, "num_reducers": 3}):
            engine.sort(source, target, environment=HERE, **options, **tasks)
            outputs.append(target.read_bytes())
        assert outputs[0] == outputs[1]
        return outputs[0].decode() if isinstance(data, str) else outputs[0]

    return run


@pytest.fixture
def sort_values(sort_bytes):
    """Sorts a column of values, which stand beside a second column."""

    def run(values, delimiter="\t", **options):
        text = f"k{delimiter}v\n" + "".join(f"{value}{delimiter}x\n" for value in values)
        lines = sort_bytes(text, **{"key": "k"} | options).splitlines()[1:]
        return [line.removesuffix(f"{delimiter}x") for line in lines]

    return run
