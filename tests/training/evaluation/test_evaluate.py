import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from model.formats.trace import Video, read_videos
from training.evaluation import tables
from training.evaluation.evaluate import evaluate, table
from training.evaluation.forecasts import still
from training.evaluation.intervals import interval, resample
from training.evaluation.protocol import cases

PUBLISHED = Path(__file__).parents[4] / "shared/data/traces"


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published traces are not in the repository")
def test_still_scores_as_in_the_reference_table():
    videos = read_videos([PUBLISHED / "wu2017.parquet", PUBLISHED / "corbillon2017.parquet"])
    assert table(evaluate(cases(videos), {"still": still})).splitlines()[2:] == [
        "| corbillon2017 (17,158 predictions) | still | 0.566 | 0.637 | 20.4, 44.2, 55.9 "
        "| 1.96, 8.41, 14.23, 19.20, 22.52 |",
        "| wu2017 (4,416 predictions) | still | 0.674 | 0.484 | 15.4, 31.3, 39.0 "
        "| 1.36, 5.88, 9.90, 12.84, 14.48 |",
    ]


def test_intervals_resample_viewers_not_predictions():
    # Half of 100 viewers are always right: a binomial, with 95% from 40 to 60.
    viewers = [{"predictions": np.array(50), "accuracy": np.array(i % 2 * 50)} for i in range(100)]
    assert interval(resample(viewers)["accuracy"]) == approx([0.4, 0.6], abs=0.011)
    assert resample(viewers[:1]) == {}


def test_figures_are_over_predictions_and_differences_are_paired(turning):
    def astray(case):
        forecast = still(case)
        return forecast._replace(direction_N32=forecast.direction_N32 - (2, 0))

    videos = [
        Video("lab", "calm", [turning("a", seconds=8)]),
        Video("lab", "busy", [turning("b", speed=20, seconds=6)]),
    ]
    report = evaluate(cases(videos), {"still": still, "astray": astray}, [("astray", "still")])
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    scores = report["lab"]["still"]
    assert (scores["predictions"], scores["viewers"]) == (4, 2)
    assert scores["degrees"] == approx([5, 15, 25])
    assert scores["intervals"]["degrees"][0] == approx([0, 20])
    assert scores["videos"]["busy"]["degrees"] == approx([20, 60, 100])
    assert "| +2.0 (+2.0 to +2.0), " in tables.difference_table(report)


def test_far_windows_are_scored_where_the_trace_lasts(turning):
    # Half a turn in 10.5 s, and back by 21 s. The second viewer leaves too soon to count.
    videos = [Video("lab", "film", [turning(speed=180 / 10.5, seconds=23), turning("b")])]
    scores = evaluate(cases(videos, far=True), {"still": still})["lab"]["still"]
    assert (scores["predictions"], scores["far_predictions"]) == (23, 2)
    assert scores["far_missed"][0] > 80
    assert scores["far_missed"][1] < 25
    assert scores["intervals"]["far_missed"][0] == [scores["far_missed"][0]] * 2
    assert "far_missed" not in evaluate(cases(videos), {"still": still})["lab"]["still"]


def test_names_stay_plain_text(turning):
    videos = [Video("my_lab", "_a|b_ <i>*c*\n\x1b[2J", [turning()])]
    _, _, row = tables.video_table(evaluate(cases(videos), {"still": still})).splitlines()
    assert row.startswith(r"| my_lab/\_a\|b\_ \<i\>\*c\*\\n\\x1b\[2J (5 predictions) | – | still |")
