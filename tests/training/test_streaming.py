"""The streaming simulation, on cases worked out on paper."""

import json

import numpy as np
import pytest

from model.errors import ForeviewError
from tests.heads import write_heads
from training.evaluation.streaming.bandwidth import Link, read_links
from training.evaluation.streaming.simulation import Viewing, bandwidth_needed, replay

# A viewer who sees 36 tiles, evenly, for ten scored seconds.
SHARE = np.tile(np.arange(144) < 36, (14, 1)) / 36
VIEWING = [Viewing(SHARE, np.zeros((14, 30), int))]
ORACLE, BLIND = [np.repeat(SHARE[:, None], 5, axis=1)], [np.repeat(SHARE[:, None, ::-1], 5, axis=1)]


@pytest.mark.parametrize(
    ("start_s", "megabits", "took_s"), [(0, 5, 0.5), (0.5, 15, 2), (2.5, 45, 4)]
)
def test_a_link_delivers_by_the_second_and_loops(start_s, megabits, took_s):
    assert Link(np.array([10.0, 0.0, 20.0])).fetch(start_s, megabits) == pytest.approx(took_s)


def test_a_steady_link_buys_the_view_what_the_plan_allows():
    link = [Link(np.array([23.75]))]  # a budget of 19: a quarter at 64, and the rest at 4
    whole, oracle, blind = (replay(p, VIEWING, link, 2) for p in (None, ORACLE, BLIND))
    assert (whole["fetched_mbps"], whole["viewport_mbps"]) == pytest.approx((16, 16))
    assert (oracle["fetched_mbps"], oracle["viewport_mbps"]) == pytest.approx((19, 64))
    assert blind["viewport_mbps"] == pytest.approx(4) and oracle["stalled_percent"] == 0


def test_a_link_slower_than_the_lowest_quality_stalls():
    # Each segment takes 2 s. A buffer of 4 s covers the first three; the other seven wait 1 s.
    assert replay(None, VIEWING, [Link(np.array([2.0]))], 4)["stalled_percent"] == pytest.approx(70)


def test_an_oracle_needs_a_quarter_at_the_reference_and_the_rest_at_the_lowest():
    assert bandwidth_needed(ORACLE, VIEWING, 2) == pytest.approx((32 / 4 + 3) / 32, rel=0.005)


def test_a_segment_is_planned_with_the_prediction_from_a_buffer_earlier():
    predicted = BLIND[0].copy()
    predicted[:, 2] = ORACLE[0][:, 2]
    seen = [
        replay([predicted], VIEWING, [Link(np.array([23.75]))], b)["viewport_mbps"]
        for b in (1, 2, 4)
    ]
    assert seen == pytest.approx([4, 64, 4])


@pytest.mark.parametrize("rows", ["a,0,1\na,2,1", "a,0,-1", "a,0,", "a,0,x", ""])
def test_a_bad_log_is_refused(tmp_path, rows):
    (tmp_path / "log.csv").write_text(f"trace,second,bytes\n{rows}\n")
    with pytest.raises(ForeviewError, match=r"log\.csv"):
        read_links(tmp_path / "log.csv")


def test_evaluate_simulates_each_predictor(tmp_path, command):
    (log := tmp_path / "log.csv").write_text(
        "\ufefftrace,second,bytes\r\na,1,3000000\r\na,0,4000000\r\n"
    )
    arguments = ("evaluate", write_heads(tmp_path / "a.parquet", 2, 5), "--stream", log)
    assert "not scored" in command(*arguments, fails=True)
    assert "whole sphere" in command(*arguments, "--video", "v0", "--json", tmp_path / "out.json")
    report = json.loads((tmp_path / "out.json").read_text())["a"]
    still, model = (report[name]["streaming"][2] for name in ("still", "with audience"))
    assert still["buffer_s"] == 4 and model["bandwidth_needed"] < still["bandwidth_needed"]
    assert model["whole_sphere"]["viewport_mbps"] < model["viewport_mbps"]
