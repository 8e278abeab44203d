"""The verdict, a user's own tiles and screen, and the file of predictions."""

import json
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.heads import write_heads
from training.evaluation.verdict import Comparison


def verdict(gain_VW):
    """For a model that misses so much less than another, by video and viewer."""
    comparison = Comparison()
    for (video, viewer), gain in np.ndenumerate(gain_VW):
        case = SimpleNamespace(
            video=SimpleNamespace(set="lab", key=video),
            trace=SimpleNamespace(viewer=viewer),
            second_N=range(10),
        )
        for name, missed in (("old", 10.0), ("new", 10 - gain)):
            comparison(case, name, None, {"missed": np.full((10, 5), missed)})
    return comparison.verdict(["new"], ["old"]).result


def test_only_a_difference_that_holds_across_videos_and_viewers_decides():
    steady = np.random.default_rng(0).normal(1, 0.5, (8, 30))
    assert (verdict(steady), verdict(-steady)) == ("better", "worse")
    one_video = np.outer([8, *[-0.1] * 7], np.ones(30))
    for unsure in (0 * steady, one_video, one_video.T, steady[:1, :1]):
        assert verdict(unsure) == "not distinguishable"


def test_models_that_are_alike_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    gains = (
        rng.normal(size=(10, 1)) + rng.normal(size=8) + rng.normal(size=(10, 8)) for _ in range(30)
    )
    assert sum(verdict(gain) != "not distinguishable" for gain in gains) <= 4


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_heads(tmp_path / "lab.parquet", 2, 5, 10)


def test_the_deployed_model_is_compared_and_a_requirement_sets_the_status(command, lab):
    compared = ("evaluate", lab, "--model", "deployed", "--model", "shipped")
    assert "does not exist" in command(*compared, "--data", "typo", fails=True)
    assert command(*compared, "--data", ".", "--require", "not-worse").endswith(
        "not distinguishable\n"
    )
    command(*compared, "--data", ".", "--require", "better", fails=True)
    assert "two of --model" in command("evaluate", lab, "--require", "better", fails=True)


def test_each_prediction_is_written_on_the_users_grid_and_adds_up_to_the_report(
    command, lab, tmp_path
):
    files = ("--json", "report.json", "--predictions", "each.parquet")

    def run(fov, *more):
        command("evaluate", lab, "--grid", "6x4", "--fov", fov, "--details", *files, *more)
        rows = pq.read_table("each.parquet", filters=[("predictor", "=", "motion alone")])
        return rows, json.loads((tmp_path / "report.json").read_text())["lab"]["motion alone"]

    rows, report = run("60x60")
    assert len(rows) == report["predictions"] == 50 and "overlap" not in report
    assert np.mean(rows["missed_5"]) == pytest.approx(report["missed"][4], abs=1e-4)
    assert np.mean(rows["degrees_3s"]) == pytest.approx(report["degrees"][1], abs=1e-4)
    assert np.abs(np.subtract(rows["yaw_1s"], rows["true_yaw_1s"])).mean() < 20
    narrow = np.array(rows["visible_1"].to_pylist())
    assert narrow.shape == (50, 24) and report["calibration"][0] < 0.05

    assert "--force" in command("evaluate", lab, *files[:2], fails=True)
    assert "one of the traces" in command(
        "evaluate", lab, "--predictions", lab, "--force", fails=True
    )
    rows, wide = run("140x100", "--force", "--baselines")
    assert (
        np.sum(rows["visible_1"].to_pylist()) > 2 * narrow.sum() and wide["calibration"][0] < 0.05
    )
    assert wide["missed"][0] > report["missed"][0]


@pytest.mark.parametrize(
    ("option", "value"), [("--grid", "1x1"), ("--grid", "6"), ("--fov", "1.7x1.5")]
)
def test_a_grid_or_screen_that_makes_no_sense_is_refused(command, lab, option, value):
    assert option in command("evaluate", lab, option, value, fails=True)
