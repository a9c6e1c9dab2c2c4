"""Where profiles are kept, and how a forecast comes by one."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.execution import backend_limits
from airflow_provider_serverless_sort.engine.jobs.forecasting import forecast
from airflow_provider_serverless_sort.engine.model.demand import Workload
from airflow_provider_serverless_sort.engine.model.profiles import VERSION, Profile, ProfileCache, ProfileKey
from airflow_provider_serverless_sort.engine.model.store_speeds import Direction, StoreSpeeds, WorkerSpeeds
from airflow_provider_serverless_sort.engine.storage import Access
from tests.support.shaped_store import ShapedStore

DAY = 24 * 3600
LOCAL = Environment(lithops_config={"localhost": {"worker_processes": 64}})
LIMITS = backend_limits(LOCAL)


def made_up(key, days_old=0, bandwidth=1e6):
    direction = Direction(bandwidth, 1e9, 123, 0.01)
    speeds = StoreSpeeds(direction, direction), WorkerSpeeds(1, 0.1, 1e7, 2)
    return Profile(VERSION, key, time.time() - days_old * DAY, *speeds)


@pytest.fixture
def cache(tmp_path):
    return ProfileCache.of(str(tmp_path), Access(), LIMITS).within(tmp_path / "profiles", Access())


@pytest.fixture(scope="module")
def store():
    with ShapedStore() as store:
        yield store


def on_disk(tmp_path, size, **options):
    options.setdefault("profile_path", tmp_path / "profiles")
    return forecast(Workload(size), f"{tmp_path}/in", f"{tmp_path}/out", LOCAL, **options)


def test_a_saved_profile_is_used_until_it_is_old(cache, tmp_path):
    assert on_disk(tmp_path, 10**6).source == "built-in"
    cache.try_to_save(saved := made_up(cache.key, days_old=29))
    assert cache.load() == saved
    assert cache.load(max_age=28) is None
    result = on_disk(tmp_path, 10**6)
    assert (result.source, result.request_rate) == (cache.path, 123)
    assert result.seconds > 4
    assert on_disk(tmp_path, 10**6, worker_memory=512).source == "built-in"
    cache.try_to_save(made_up(cache.key, days_old=31))
    assert on_disk(tmp_path, 10**6).source == "built-in"


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: b"\xff" + text,
        lambda text: text.replace(b'"version": 1', b'"version": 2'),
        lambda text: text.replace(b'"request_rate": 123', b'"request_rate": 0'),
        lambda text: text.replace(b'"backend": "', b'"backend": "other '),
    ],
)
def test_an_unsound_profile_is_passed_over(cache, damage):
    cache.try_to_save(made_up(cache.key))
    file = Path(cache.path)
    file.write_bytes(damage(file.read_bytes()))
    assert cache.load() is None


def test_each_part_of_the_key_has_its_own_file():
    key = ProfileKey("https://host/bucket", "code_engine", 2048)
    others = [
        {"store": "https://host/b"},
        {"store": "https://h/bucket"},
        {"backend": "k8s"},
        {"worker_memory": 1},
    ]
    assert len({key.file_name, *(replace(key, **other).file_name for other in others)}) == 5


def test_a_profile_that_cannot_be_saved_still_serves_this_process(cache, tmp_path, caplog):
    (tmp_path / "profiles").write_text("a file is in the way")
    assert not cache.try_to_save(profile := made_up(cache.key))
    assert "profile_path" in caplog.text
    assert cache.load() == profile


def test_the_input_is_read_at_its_own_stores_speed(store):
    environment = store.environment(1)
    cache = ProfileCache.of("s3://slow/in", store.access, backend_limits(environment))
    before = forecast(Workload(10**8), "s3://slow/in", "s3://fast/out", environment)
    cache.try_to_save(made_up(cache.key, bandwidth=1e6))
    after = forecast(Workload(10**8), "s3://slow/in", "s3://fast/out", environment)
    assert after.seconds - before.seconds == pytest.approx(100, abs=3)
    assert after.request_rate == before.request_rate


def test_on_disk_p_is_one_for_a_small_job_and_never_above_the_cores(tmp_path):
    small, large = on_disk(tmp_path, 10**7), on_disk(tmp_path, 10**11)
    assert (small.optimal_p, small.inline, small.cost) == (1, True, 0)
    assert large.optimal_p == min(LIMITS.cores, 64)
    assert on_disk(tmp_path, 10**11, max_workers=1).optimal_p == 1
    assert not (tmp_path / "profiles").exists()


def test_the_users_counts_are_predicted_beside_the_best(tmp_path):
    result = on_disk(tmp_path, 0, workers=7, reducers=3, max_workers=2)
    assert (result.optimal_p, result.workers, result.inline) == (1, 7, False)
    assert [phase.waves for phase in result.phases if phase.name in ("map", "reduce")] == [4, 2]
    assert json.loads(json.dumps(result.summary())) == result.summary()
    assert "With 7, as asked" in str(result)


def test_a_local_forecast_imports_nothing_heavy(tmp_path):
    script = (
        "import sys\n"
        "from airflow_provider_serverless_sort.engine import Environment\n"
        "from airflow_provider_serverless_sort.engine.jobs.forecasting import Workload, forecast\n"
        "forecast(Workload(10**6), 'in', 'out', Environment())\n"
        "print(sorted({'numpy', 'lithops', 'botocore', 'urllib3', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"
