"""A real Airflow, with its scheduler and API server, used from headless Chromium."""

import http.client
import os
import re
import shutil
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from airflow_provider_serverless_sort.demo.home import AirflowHome
from airflow_provider_serverless_sort.demo.server import serve
from tests.support.airflow_home import DAGS, copy_database
from tests.support.minio import free_port

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
COLUMN = "<script>alert(1)</script>"

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH"),
    pytest.mark.skipif(version("apache-airflow") == "3.1.0", reason="Its API takes no login from a frame"),
]


@pytest.fixture
def server(tmp_path, empty_database):
    with AirflowHome(tmp_path / "airflow") as home:
        copy_database(empty_database, home.database)
        shutil.copy(DAGS / "sort_form.py", home.dags)
        with serve(home, free_port(), {"SERVERLESS_SORT_BASE": str(tmp_path)}) as server:
            yield server


@pytest.fixture
def page(tmp_path):
    """Set SCREENSHOTS to a folder to keep a picture of each step."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1800, "height": 1400}, locale="en-US")
        page.set_default_timeout(40_000)
        expect.set_options(timeout=40_000)
        yield page
        photograph(page, "last")
        browser.close()


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def log_in(page, server):
    page.goto(server.url)
    page.locator("input[name=username]").fill("admin")
    page.locator("input[name=password]").fill(server.password)
    page.locator("button[type=submit]").click()
    expect(page.get_by_role("link", name="Dags").first).to_be_visible()


def wait_for(page, url, is_ready):
    for _ in range(240):
        reply = page.request.get(url)
        if reply.ok and is_ready(reply.json()):
            return reply.json()
        page.wait_for_timeout(500)
    pytest.fail(f"{url} still says {reply.text()}")


def status_without_login(server, path, headers):
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_trigger_the_form_and_read_the_report(server, page, tmp_path):
    rows = [f"{n * 7919 % 100_000},row {n}\n" for n in range(100_000)]
    (tmp_path / "odd.csv").write_text(f"{COLUMN},text\n" + "".join(rows))
    dialogs = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    dag = f"{server.url}/api/v2/dags/sort_form"

    log_in(page, server)
    wait_for(page, dag, bool)
    page.goto(f"{server.url}/dags/sort_form")
    page.get_by_role("button", name=re.compile("^Trigger")).first.click()
    for name, value in {
        "input": "odd.csv",
        "output": "sorted/odd.csv",
        "key": COLUMN,
        "workers": "4",
    }.items():
        page.locator(f"[name=element_{name}]").fill(value)
    page.locator("[name=element_input]").focus()
    photograph(page, "form")
    page.get_by_role("dialog").get_by_role("button", name="Trigger", exact=True).click()

    runs = wait_for(page, f"{dag}/dagRuns", lambda reply: any(run["end_date"] for run in reply["dag_runs"]))
    (run,) = runs["dag_runs"]
    assert run["state"] == "success"
    rows.sort(key=lambda row: int(row.partition(",")[0]))
    assert (tmp_path / "sorted/odd.csv").read_text() == f"{COLUMN},text\n" + "".join(rows)

    task = f"{server.url}/dags/sort_form/runs/{run['dag_run_id']}/tasks"
    page.goto(f"{task}/sort")
    expect(page.get_by_text(COLUMN).first).to_be_visible()
    photograph(page, "log")
    page.get_by_role("link", name="Sort report").click()
    report = page.frame_locator("iframe")
    expect(report.get_by_role("heading", level=1)).to_contain_text("Sorted 100,000 rows")
    expect(report.get_by_text(COLUMN)).to_be_visible()
    assert report.get_by_alt_text("Timeline of attempts").evaluate("image => image.naturalWidth") > 0
    assert report.locator("script").count() == 0
    assert dialogs == []
    photograph(page, "report")

    path = page.locator("iframe").get_attribute("src")
    assert status_without_login(server, path, {}) == 401
    assert status_without_login(server, path, {"Authorization": "Bearer expired"}) in (401, 403)

    elsewhere = page.request.get(server.url + path.replace("/sort/", "/read_form/"))
    assert (elsewhere.status, "No sort report" in elsewhere.text()) == (404, True)
