"""`foreview loadtest` against real servers, and the benchmark's parts."""

import asyncio
import json
import os
import re
import signal
from dataclasses import replace

import numpy as np
import pytest

from loadtest import report
from loadtest.bench.rig import save_videos
from loadtest.connections import Target
from loadtest.generator import WARM_UP_S, Run, on_schedule, run_load
from loadtest.scripts import generated_videos, write_scripts
from loadtest.search import search
from loadtest.summary import summarise
from model.formats.trace import Trace
from tests.heads import write_heads
from tests.servers import Service, eventually


@pytest.mark.parametrize("transport", ["http", "websocket"])
def test_a_replay_is_counted_and_scored_and_teaches_nothing(
    memory_service, command, tmp_path, transport
):
    service, results = memory_service, tmp_path / "out.json"
    traces = write_heads(tmp_path / "heads.parquet", 1, 8, 30)
    arguments = ("--url", service.url, "--transport", transport, "--players", 8, "--seconds", 2)
    output = command(
        "loadtest", traces, *arguments, "--json", results, "--plot", tmp_path / "a.png"
    )
    (run,) = json.loads(results.read_text())["runs"]
    assert (run["posts_a_second"], run["errors"], run["degraded"]) == (40, {}, 0)
    assert 0 < run["p50_ms"] <= run["p99_ms"] <= run["p999_ms"] and "p99.9" in output
    assert 0 < run["error_deg"] < 90 and 0 < run["still_error_deg"] < 90
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert service.viewers("v0", 1) == 0


def test_tokens_learning_and_refusals(start, command):
    service = start(Service, "--secret", "s" * 32).ready()
    arguments = ("loadtest", "--url", service.url, "--players", 2, "--seconds", 0.4)
    assert "4 unauthorized" in command(*arguments, fails=True)
    command(*arguments, "--secret", "s" * 32, "--transport", "websocket")
    assert service.metric("foreview_audience_looks_total") == 0
    command(*arguments, "--secret", "s" * 32, "--learn")
    eventually(lambda: service.metric("foreview_audience_looks_total") > 0)
    service.stop()
    assert "cannot connect" in command(*arguments, fails=True)


def test_a_stall_counts_against_every_post_that_fell_due_in_it(start):
    service = start(Service).ready()

    async def stalled():
        loop = asyncio.get_running_loop()
        loop.call_later(WARM_UP_S + 0.5, service.send, signal.SIGSTOP)
        loop.call_later(WARM_UP_S + 2.5, service.send, signal.SIGCONT)
        return await on_schedule(
            Target(service.url), write_scripts(generated_videos(1), 4, {}), 4, 3
        )

    run = run_load(stalled())
    # A generator that waited for each reply would have four slow posts, one a player.
    assert len(run.latency_s) == 60 and sum(latency > 0.5 for latency in run.latency_s) >= 20


def summary(players, latency_s=0.001, lag_s=0.0):
    run = Run(1)
    run.latency_s.append(latency_s)
    run.lag_s.append(lag_s)
    return summarise(run, players)


@pytest.mark.parametrize(("capacity", "least"), [(730, 664), (40, 37), (0, 0)])
def test_the_search_closes_in_on_the_most_players_held(capacity, least):
    tries = search(lambda players: summary(players, 0.001 if players <= capacity else 1), 100, 10)
    assert least <= max((s.players for s in tries if s.holds(10)), default=0) <= capacity
    assert len(tries) < 12 and not replace(summary(1), errors={"overloaded": 1}).holds(10)


def test_a_late_generator_is_named_as_the_limit():
    assert "generator was the limit" in report.table([summary(5, 0.03, lag_s=0.02)])
    assert "generator" not in report.table([summary(5, 0.03, lag_s=0.001)])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the benchmark needs two cores")
def test_the_benchmark_runs_every_server(command):
    lines = command("benchmark", "servers", "--seconds", 1, "--rounds", 1).splitlines()
    peaks = {
        cells[1].strip(): cells[2].split()[0]
        for line in lines[2:]
        if (cells := line.split("|"))[1:]
    }
    assert len(peaks) == 6 and {"Foreview, WebSocket", "Empty FastAPI route"} < peaks.keys()
    assert all(int(peak.replace(",", "")) > 0 for peak in peaks.values())


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the benchmark needs two cores")
def test_the_service_scores_as_the_offline_evaluation_does(command, tmp_path):
    (video,) = generated_videos(1, 5)
    short = [Trace(t.viewer, t.t[:600], t.yaw_deg[:600], t.pitch_deg[:600]) for t in video.traces]
    traces = save_videos(tmp_path / "lab.parquet", [replace(video, traces=short)])

    def figures(text):
        rows = [line.split("|")[3:] for line in text.splitlines() if line.startswith("|")][2:]
        return np.array([re.findall(r"[\d.]+", "".join(row)) for row in rows], float)

    served = figures(command("benchmark", "accuracy", "--traces", traces))
    offline = figures(command("evaluate", traces))
    assert served.shape == (3, 10) and (served[1] != served[2]).any()
    assert served[:, :5] == pytest.approx(offline[:, :5], rel=0.02, abs=0.011)
    # Missed turns on the order of tiles with almost no share, which a reply's rounding can change.
    assert served[:, 5:] == pytest.approx(offline[:, 5:], rel=0.02, abs=0.1)
