import math
import random
from dataclasses import replace

import pytest

from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.execution import Limits
from airflow_provider_serverless_sort.engine.jobs.forecasting import forecast_for
from airflow_provider_serverless_sort.engine.memory import MB
from airflow_provider_serverless_sort.engine.model.choice import predict
from airflow_provider_serverless_sort.engine.model.demand import Scenario, StoreModel, Workload
from airflow_provider_serverless_sort.engine.model.equations import PhaseDemand, Transfer, phase_forecast
from airflow_provider_serverless_sort.engine.model.prices import Prices, prices_for
from airflow_provider_serverless_sort.engine.model.store_speeds import Direction, StoreSpeeds, WorkerSpeeds
from airflow_provider_serverless_sort.engine.storage import Entry
from benchmarks import primula

WORKERS = WorkerSpeeds(startup=2, startup_each=0.01, compute_rate=1e7, cores=1000)
ROOMY = Direction(bandwidth=50 * MB, total_bandwidth=1e12, request_rate=1e5, latency=0.02)


def cloud(size, direction=ROOMY, slots=300, call_seconds=900, memory=2048):
    store = StoreModel(StoreSpeeds(direction, direction), remote=True, in_flight=16)
    limits = Limits("cloud", True, slots, call_seconds, 2, memory * MB, memory, memory)
    return Scenario(Workload(int(size), parts=True), store, store, WORKERS, limits, slots, 64 * MB)


def best(scenario, *counts):
    return forecast_for(scenario, Prices(), "test", *counts)


def phase(forecast, name):
    return next(phase for phase in forecast.phases if phase.name == name)


@pytest.mark.parametrize(("size", "p"), [(5.1e9, 36), (19.7e9, 56)])
def test_primulas_counts_give_primulas_choice(size, p):
    assert primula.primulas_p(size) == p


def test_shuffle_reads_at_100_gb_stay_near_p_squared():
    assert 200**2 <= primula.shuffle_reads(primula.projection(100e9, 200)) <= 1.5 * 200**2


@pytest.mark.parametrize(
    ("direction", "seconds", "bound"),
    [
        (Direction(10, 1e9, 1e9, 0), 25, "worker bandwidth"),
        (Direction(10, 20, 1e9, 0), 50, "total bandwidth"),
        (Direction(10, 1e9, 0.5, 0), 80, "request rate"),
        (Direction(10, 1e9, 1e9, 3), 55, "request latency"),
    ],
)
def test_the_scarcest_resource_bounds_a_phase(direction, seconds, bound):
    result = phase_forecast(PhaseDemand("map", 4, (Transfer("read", direction, 1000, 40),)), WORKERS, slots=4)
    assert (result.seconds, result.bound, result.reads) == (seconds, bound, 40)


def test_waves_cores_and_pipelining():
    read = Transfer("read", Direction(10, 1e9, 1e9, 0), 1000, 5)
    demand = PhaseDemand("map", 5, (read,), work=1e8)
    assert phase_forecast(demand, WORKERS, slots=5).seconds == pytest.approx(20 + 2)
    assert phase_forecast(demand, WORKERS, slots=2).seconds == pytest.approx(3 * (20 + 2))
    assert phase_forecast(demand, replace(WORKERS, cores=2), slots=5).seconds == pytest.approx(20 + 5)
    assert phase_forecast(replace(demand, batches=4), WORKERS, slots=5).seconds == pytest.approx(20 + 2 / 4)


def test_transfers_that_take_the_cores_overlap_only_while_cores_are_idle():
    demand = PhaseDemand(
        "map", 2, (Transfer("read", Direction(10, 20, 1e9, 0), 100, 2),), work=1e8, batches=5
    )
    workers = replace(WORKERS, cores=2)
    assert phase_forecast(demand, workers, slots=2).seconds == pytest.approx(5 + 5 / 5)
    assert phase_forecast(replace(demand, shares_cores=True), workers, slots=2).seconds == pytest.approx(
        5 + 5
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_choice_is_the_fastest_allowed_p(seed):
    rng = random.Random(seed)
    direction = Direction(*(10 ** rng.uniform(*span) for span in [(6, 8), (8, 10), (1.5, 4), (-3, -1)]))
    scenario = cloud(10 ** rng.uniform(8, 11), direction, slots=rng.randint(1, 60), call_seconds=math.inf)
    times = {p: predict(scenario, p, p).seconds for p in range(1, scenario.slots + 1)}
    result = best(scenario)
    assert result.seconds == times[result.optimal_p] == min(times.values())
    assert (result.optimal_p, result.seconds) in result.curve
    assert set(result.curve) <= set(times.items())


def test_a_store_short_of_requests_or_bandwidth_gets_fewer_workers():
    roomy = best(cloud(20e9))
    few_requests = best(cloud(20e9, replace(ROOMY, request_rate=100)))
    narrow = best(cloud(20e9, replace(ROOMY, total_bandwidth=1000 * MB)))
    assert few_requests.optimal_p < roomy.optimal_p / 3
    assert 15 <= narrow.optimal_p <= 45
    assert phase(narrow, "map").bound == "total bandwidth"


def test_tasks_that_would_time_out_run_in_waves():
    assert best(cloud(500e9, slots=10, call_seconds=math.inf)).optimal_p == 10
    result = best(cloud(500e9, slots=10, call_seconds=900))
    reduce = phase(result, "reduce")
    assert reduce.waves == result.optimal_p / 10 > 1
    assert reduce.seconds / reduce.waves <= 450


def test_a_job_that_no_p_fits_says_so(caplog):
    best(cloud(1e12, replace(ROOMY, request_rate=300), call_seconds=600))
    assert "a call has only 600 s" in caplog.text


def test_less_memory_means_more_shuffle_reads():
    reads = [primula.shuffle_reads(best(cloud(100e9, memory=memory), 100)) for memory in (512, 1024, 2048)]
    assert reads[0] > reads[1] > reads[2] >= 100**2


def test_only_a_small_job_stays_off_a_cloud():
    assert best(cloud(1e6)).inline
    assert not best(cloud(1e9, slots=1)).inline


def test_control_traffic_is_counted_and_stays_under_a_tenth():
    result = best(cloud(100e9, replace(ROOMY, request_rate=340)))
    assert 0 < result.control_requests < 34 * result.seconds
    assert result.requests == result.control_requests + sum(
        each.reads + each.writes for each in result.phases
    )


def test_cost_follows_the_prices():
    scenario = cloud(10e9)
    by_request = forecast_for(scenario, Prices(0, 1000, 1000), "test")
    by_time = forecast_for(scenario, Prices(1, 0, 0), "test")
    working = phase(by_time, "map").seconds + phase(by_time, "reduce").seconds
    assert by_request.cost == pytest.approx(by_request.requests)
    assert by_time.cost == pytest.approx(2 * by_time.workers * working)


def test_this_machine_is_free_unless_the_user_prices_it():
    assert prices_for(None, remote_workers=False, remote_store=False) == Prices(0, 0, 0)
    assert prices_for({"gb_second": "2"}, remote_workers=False, remote_store=True) == Prices(gb_second=2)


@pytest.mark.parametrize(
    "prices", [{"gb": 1}, {"gb_second": -1}, {"gb_second": "x"}, {"gb_second": "nan"}, 3]
)
def test_wrong_prices_are_refused(prices):
    with pytest.raises(UsageError, match="gb_second"):
        prices_for(prices, remote_workers=True, remote_store=True)


def test_packed_files_count_as_their_likely_contents():
    entries = [Entry(f"/data/{name}", 100, "") for name in ("a.csv", "b.CSV.GZ", "c.parquet")]
    assert Workload.of(entries) == Workload(900, files=3)


def test_cost_follows_the_memory_that_is_billed():
    scenario = cloud(1e10, memory=3000)
    rounded_up = replace(scenario, limits=scenario.limits._replace(billed_memory=4096))
    prices = Prices(thousand_reads=0, thousand_writes=0)
    asked, billed = (forecast_for(each, prices, "test").cost for each in (scenario, rounded_up))
    assert billed / asked == pytest.approx(4096 / 3000)
