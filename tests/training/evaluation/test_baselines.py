from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from model.errors import ForeviewError
from model.formats.trace import Trace, Video
from model.predictor import Predictor
from model.runner import Runner
from training.evaluation.baselines import panosalnet
from training.evaluation.baselines.arima import arima
from training.evaluation.baselines.attention import peaks
from training.evaluation.baselines.cluster import cluster
from training.evaluation.baselines.lineup import baselines
from training.evaluation.baselines.panosalnet import PanoSalNet
from training.evaluation.baselines.parima import Parima
from training.evaluation.baselines.tracks import read_tracks
from training.evaluation.baselines.velocity import damped_velocity
from training.evaluation.evaluate import evaluate
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.protocol import MAX_AUDIENCE, Case, cases

NAMES = ["still", "damped velocity", "PARIMA", "Cluster", "PanoSalNet's LSTM", "model"]


@pytest.fixture(scope="module")
def forecasters(crowd, tmp_path_factory):
    lstm = PanoSalNet.trained([crowd("lesson")], tmp_path_factory.mktemp("weights"), steps=40)
    model = ModelForecaster(Predictor(Runner(device="cpu")), MAX_AUDIENCE)
    return baselines([]) | {"PanoSalNet's LSTM": lstm, "model": model}


def case_of(*traces, second=3):
    return Case(Video("lab", "film", list(traces)), traces[0], np.array([second]))


@pytest.mark.parametrize("late_s", [0, 0.02], ids=["poses on the second", "poses between"])
@pytest.mark.parametrize("name", NAMES)
def test_no_predictor_sees_the_viewers_future(forecasters, crowd, name, late_s):
    assert list(forecasters) == NAMES
    own, *others = crowd().traces
    own = replace(own, t=own.t + late_s)
    after = own.t > 6.001
    swerving = Trace(own.viewer, own.t, own.yaw_deg + 100 * after, own.pitch_deg - 40 * after)
    first, second = (
        forecasters[name](
            Case(Video("lab", "film", [trace, *others]), trace, np.arange(2, 9), True)
        )
        for trace in (own, swerving)
    )
    for ours, theirs in zip(first, second, strict=True):
        if ours is not None:
            np.testing.assert_array_equal(ours[:5], theirs[:5])
            assert not np.array_equal(ours[5:], theirs[5:])


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_lone_head_at_rest_is_predicted_at_rest(forecasters, turning, name):
    case = case_of(turning(yaw=-168.75 + 720, pitch=20.0))
    forecast = forecasters[name](case)
    assert forecast.centre_NFT[0, 0].argmax() == 3 * 16
    assert forecast.rank_N5T.shape == (1, 5, 144)
    assert np.isfinite(forecast.rank_N5T).all()


def test_damped_velocity_coasts_to_a_stop(turning):
    yaw, pitch = damped_velocity(case_of(turning(speed=20, pitch=5.0))).direction_N32[0].T
    assert yaw == approx(60 + 20 * 0.55 * (1 - np.exp(-np.array([1, 3, 5]) / 0.55)))
    assert pitch == approx([5, 5, 5])


@pytest.mark.parametrize("order", [(2, 1), (3, 0)])
def test_arima_continues_a_known_process(order):
    rng, steps = np.random.default_rng(0), [0.0]
    for shock in rng.normal(size=3000):
        steps.append(0.8 * steps[-1] + shock)
    steps.append(10.0)
    (ahead,) = arima(np.cumsum(steps)[None], order, 3)
    assert ahead == approx([8, 14.4, 19.52], rel=0.1)


def test_parima_learns_to_follow_an_object_that_leads_the_viewer(tmp_path):
    t = np.arange(30 * 200 + 1) / 30
    stops = np.random.default_rng(0).uniform(-80, 80, 201)
    trace = Trace("a", t, np.interp(t, np.arange(201), stops), np.zeros(len(t)))
    sightings = [f"film,ball,{at},{yaw / 360 + 0.5},0.5" for at, yaw in enumerate(stops)]
    (file := tmp_path / "objects.csv").write_text("\n".join(["video,obj,t,u,v", *sightings]))
    tracks = read_tracks(file)
    rows = {"tracks": Parima(tracks, object_scale=1), "none": Parima()}
    report = evaluate(cases([Video("lab", "film", [trace])]), rows)["lab"]
    assert report["tracks"]["degrees"][0] < report["none"]["degrees"][0] / 2
    assert report["tracks"]["notes"] == []
    assert "stand in for object tracks" in report["none"]["notes"][0]


def test_object_tracks_are_read_from_the_frames_top_left_and_may_come_and_go(tmp_path):
    (file := tmp_path / "objects.csv").write_text(
        "\ufeffvideo, obj, t, u, v\r\nf,a,1.0,0.75,0.25\r\nf,b,2,0,1\r\nf,c,9,0,0\r\n", "utf-8"
    )
    away = [np.nan] * 2
    np.testing.assert_array_equal(
        read_tracks(file)["f"].at(np.arange(1, 4)),
        [[[90, 45], away], [away, [-180, -90]], [away] * 2],
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("video,obj,t,u,v\nf,a,1,960,540", "line 2.*u"),
        ("video,obj,t,x,y\nf,a,1,0,0", "line 2.*u"),
        ("video,obj,t,u,v\nf,a,1,0,0\nf,a,nan,0,0", "line 3.*t"),
        ("", "no rows"),
    ],
)
def test_bad_object_tracks_are_refused(tmp_path, text, words):
    (file := tmp_path / "objects.csv").write_text(text)
    with pytest.raises(ForeviewError, match=words):
        read_tracks(file)


def test_peaks_are_apart_and_run_out():
    maps = np.zeros((1, 144))
    maps[0, [64, 79, 24]] = 9, 8, 7
    np.testing.assert_array_equal(peaks(maps, 3)[0], [[-168.75, 0], [11.25, 60], [np.nan] * 2])


def test_cluster_follows_the_group_that_matched_the_past(turning):
    def swerving(viewer, before, after):
        trace = turning(viewer)
        return replace(trace, yaw_deg=np.where(trace.t > 3.5, after, before))

    near = [swerving(f"near{i}", 10.0, 90.0) for i in range(3)]
    far = [swerving(f"far{i}", -100.0, -90.0) for i in range(5)]
    yaw = cluster(case_of(turning(), *near, *far)).direction_N32[0, :, 0]
    # Its own view weighs 6, and the group's, a quarter turn away, the seconds ahead.
    assert yaw == approx(np.degrees(np.arctan(np.array([1, 3, 5]) / 6)), abs=1e-3)
    assert cluster(case_of(turning(), *far)).direction_N32 == approx(np.zeros((1, 3, 2)))


def test_the_lstm_learns(forecasters, crowd):
    rows = {name: forecasters[name] for name in ("still", "PanoSalNet's LSTM")}
    still, lstm = evaluate(cases([crowd()]), rows)["lab"].values()
    assert lstm["degrees"][1] < 0.8 * still["degrees"][1]
    assert "40 steps" in lstm["notes"][0]


def test_the_lstm_is_seeded_and_cached(crowd, tmp_path, monkeypatch):
    def weights(folder):
        return PanoSalNet.trained([crowd()], tmp_path / folder, steps=2).network.change.weight

    first = weights("a")
    (file,) = (tmp_path / "a").iterdir()
    file.write_bytes(b"damaged")
    assert weights("a").equal(first)
    monkeypatch.delattr(panosalnet, "_train")
    assert weights("a").equal(first)


def test_the_lstm_never_trains_on_test_videos(crowd, tmp_path, caplog):
    videos = [crowd("rhinos", set_name="wu2017"), crowd("paris", set_name="corbillon2017")]
    with pytest.raises(ForeviewError, match="no video to train on"):
        PanoSalNet.trained(videos, tmp_path)
    assert "PanoSalNet's LSTM" not in baselines(videos, tmp_path)
    assert "left out" in caplog.text
