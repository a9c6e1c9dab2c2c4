import pytest


def confined(base, relative):
    from airflow_provider_serverless_sort.operators import path_inside
    from airflow_provider_serverless_sort.operators.exceptions import AirflowFailException

    try:
        return path_inside(base, relative)
    except AirflowFailException:
        return None


@pytest.mark.parametrize("relative", ["a.csv", "day 1/*.csv", "out/", "..a", "%2e%2e/a", "~/a"])
def test_a_relative_path_is_put_under_the_base(airflow_home, tmp_path, relative):
    assert airflow_home.call(confined, f"file://{tmp_path}", relative) == f"{tmp_path}/{relative}"
    assert airflow_home.call(confined, "s3://bucket/team/", relative) == f"s3://bucket/team/{relative}"


@pytest.mark.parametrize(
    "relative", ["", ".", "/", "../a", "a/../../b", "a/..", "/a", "s3://other/a", "..\\a", "\0"]
)
def test_a_path_that_leaves_the_base_is_refused(airflow_home, tmp_path, relative):
    assert airflow_home.call(confined, str(tmp_path), relative) is None
    assert airflow_home.call(confined, "s3://bucket/team", relative) is None


def test_a_link_out_of_the_base_is_refused(airflow_home, tmp_path):
    base, sibling = tmp_path / "base", tmp_path / "base2"
    base.mkdir()
    sibling.mkdir()
    (base / "link").symlink_to(sibling)
    assert airflow_home.call(confined, str(base), "link/out.csv") is None
