import os

import pytest

from airflow_provider_serverless_sort.engine.execution.lithops.machine import usable_cores, usable_memory

GB = 2**30


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": f"{GB}\n"}, 2, GB),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "0::/pods/mine",
            {"pods/cpu.max": "400000 100000", "pods/mine/cpu.max": "max 100000", "pods/memory.max": str(GB)},
            4,
            GB,
        ),
        (
            "4:memory:/docker/unseen\n2:cpu,cpuacct:/docker/unseen\n1:name=systemd:/",
            {
                "cpu/cpu.cfs_quota_us": "25000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": str(GB // 2),
            },
            1,
            GB // 2,
        ),
        (
            "4:memory:/\n2:cpu:/",
            {
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": str(2**63 - 4096),
            },
            64,
            None,
        ),
        ("", {}, 64, None),
    ],
    ids=["v2", "v2 unlimited", "v2 limit above", "v1 container", "v1 unlimited", "no cgroups"],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, membership, files, cores, memory):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    places = str(tmp_path), str(tmp_path / "membership")
    assert usable_cores(*places) == cores
    assert usable_memory(*places) == (memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
