import pytest

from airflow_provider_serverless_sort.engine import memory
from airflow_provider_serverless_sort.engine.formats.parquet.budget import ParquetBudget
from airflow_provider_serverless_sort.engine.memory import MB, MemoryBudget

#: Every worker_memory from the least that a sort takes to 16 GB, and some more up to a terabyte.
BUDGETS = [MemoryBudget(size * MB) for size in [*range(128, 2**14), *range(2**14, 2**20, 997)]]


@pytest.mark.parametrize(
    "held",
    [
        lambda b: [b.shuffle, b.transfer, b.longest_record],
        lambda b: [b.shuffle, b.chunk(2**40), b.chunk(2**40), b.longest_record],
        lambda b: [b.shuffle, b.upload_part, b.longest_record],
        lambda b: [b.shuffle, b.largest_upload_part],
        lambda b: [b.shuffle // 4, b.transfer, b.decompressor],
        lambda b: [b.sample] * 16,
        lambda b: [b.join] * 2,
        lambda b: [b.probe],
        lambda b: [b.dataset_step] * 3,
    ],
    ids=["sort", "chunks", "upload part", "huge file", "expand", "sample", "join", "profile", "dataset"],
)
def test_the_shares_of_a_task_fit_in_its_worker(held):
    for budget in BUDGETS:
        assert min(held(budget)) > 0
        assert memory.RUNTIME_BYTES + sum(held(budget)) <= budget.total


def test_parquets_shares_fit_beside_pyarrow():
    for budget in BUDGETS[128:]:
        parquet = ParquetBudget(budget.total)
        room = budget.total - memory.RUNTIME_BYTES - memory.ARROW_BYTES
        assert parquet.shuffle + parquet.reader <= room
        assert parquet.largest_reader < room
        assert parquet.shuffle + budget.transfer + max(3 * parquet.row_group, 8 * parquet.longest_row) <= room


def test_the_least_default_is_enough_for_every_kind_of_job():
    budget = MemoryBudget(memory.LEAST_DEFAULT_WORKER_MEMORY * MB)
    ParquetBudget(budget.total).require_arrow()
    assert 0 < budget.annotation <= budget.total - memory.RUNTIME_BYTES - memory.ARROW_BYTES


@pytest.mark.parametrize(
    ("advise", "share"),
    [
        (memory.memory_for_upload_part, "largest_upload_part"),
        (memory.memory_for_decompressor, "decompressor"),
        (memory.memory_for_record, "longest_record"),
    ],
)
def test_the_memory_that_an_error_names_is_enough(advise, share):
    for size in (3**power for power in range(10, 22)):
        assert getattr(MemoryBudget(advise(size) * MB), share) >= size
