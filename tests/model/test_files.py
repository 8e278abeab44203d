"""Our file formats: what they keep, and how they refuse."""

import json
from contextlib import suppress

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.formats.atomic import atomic_write
from model.formats.cube import Cube
from model.formats.trace import read_videos, write_traces
from model.runner import Runner
from tests.heads import write_heads

CUBE = Cube.of("a", np.random.default_rng(0).random((3, 9, 16)), "noise")


def damaged(data, rng):
    """Cut short, or with a few bytes changed, more often near the ends where the structure is."""
    if rng.random() < 0.25:
        return data[: rng.integers(len(data))]
    changed = np.frombuffer(data, np.uint8).copy()
    changed[(rng.beta(0.3, 0.3, 3) * (len(data) - 1)).astype(int)] = rng.integers(256, size=3)
    return changed.tobytes()


def test_a_failed_write_leaves_the_earlier_file_and_no_other(tmp_path):
    (path := tmp_path / "file").write_bytes(b"earlier")
    with pytest.raises(OSError), atomic_write(path) as file:
        file.write(b"half")
        raise OSError("no space left")
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"earlier"]


def test_a_cube_of_another_version_says_so():
    with pytest.raises(ForeviewError, match="format version 2"):
        Cube.decode(CUBE.encode().replace(b'"version":1', b'"version":2'))


@given(st.integers(0, 2**32))
def test_a_damaged_cube_is_refused_or_has_its_maps_intact(seed):
    with suppress(ForeviewError):
        cube = Cube.decode(damaged(CUBE.encode(), np.random.default_rng(seed)))
        np.testing.assert_array_equal(cube.maps_SHW, CUBE.maps_SHW)


def test_damaged_traces_are_refused_or_are_intact(tmp_path):
    data = write_heads(tmp_path / "a.parquet", 1, 2, 2).read_bytes()
    (whole,), rng, refused = read_videos([tmp_path]), np.random.default_rng(0), 0
    for _ in range(150):
        (tmp_path / "a.parquet").write_bytes(damaged(data, rng))
        try:
            (video,) = read_videos([tmp_path])
            np.testing.assert_array_equal(video.traces[1].yaw_deg, whole.traces[1].yaw_deg)
        except ForeviewError:
            refused += 1
    assert refused > 50


def test_damaged_models_are_refused_or_predict_much_the_same(tmp_path):
    whole, rng, refused = Runner(device="cpu"), np.random.default_rng(0), 0
    inputs = whole.info.contract.probe_inputs(1)
    for _ in range(40):
        (tmp_path / "model.onnx").write_bytes(damaged(SHIPPED_MODEL.read_bytes(), rng))
        try:
            runner = Runner(tmp_path / "model.onnx", "cpu")
            np.testing.assert_allclose(
                runner.run(inputs)[0], whole.run(inputs)[0], rtol=0.1, atol=1
            )
        except ForeviewError:
            refused += 1
    assert refused > 20


def test_a_model_of_another_version_or_maker_says_so(tmp_path):
    graph = onnx.load(SHIPPED_MODEL)
    for metadata, message in (
        ({"foreview": json.dumps({"format_version": 9})}, "version 9"),
        ({}, "not a model that"),
    ):
        onnx.helper.set_model_props(graph, metadata)
        onnx.save(graph, tmp_path / "model.onnx")
        with pytest.raises(ForeviewError, match=message):
            Runner(tmp_path / "model.onnx", "cpu")


def test_the_shipped_model_is_small_and_names_no_test_video_or_path():
    data, info = SHIPPED_MODEL.read_bytes(), Runner(device="cpu").info
    assert len(data) < 5_000_000 and b"site-packages" not in data and b'.py"' not in data
    videos = [v for part in info.training["data"].values() for v in part["videos"]]
    assert len(videos) > 200
    assert not [
        v
        for v in videos
        if v.startswith("corbillon") or v.endswith(("cooking", "football", "rhinos"))
    ]


def test_traces_are_sorted_and_split_at_gaps_and_takes(tmp_path):
    t = np.array([0.2, 0.0, 0.1, 5.0, 5.1, 0.05, 0.15])
    take = np.array([0, 0, 0, 0, 0, 1, 1])
    write_traces(
        tmp_path / "a.parquet", ["v"] * 7, ["u"] * 7, t, np.tile([0, 0, 0, 1], (7, 1)), "s", take
    )
    (video,) = read_videos([tmp_path])
    assert video.key == "s/v"
    assert [trace.t.tolist() for trace in video.traces] == [[0, 0.1, 0.2], [5, 5.1], [0.05, 0.15]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": [0.0]}, "row 1 does not hold"),
        ({"t": [float("nan")]}, "row 1 does not hold"),
        ({"viewer": pa.array([None], pa.string())}, "no viewer"),
        ({"t": ["noon"]}, "not a readable trace file"),
        ({"z": None}, "no column named z"),
    ],
)
def test_bad_traces_name_their_fault(tmp_path, change, message):
    columns = {"video": ["v"], "viewer": ["u"], "t": [0.0], "x": [0], "y": [0], "z": [0], "w": [1]}
    table = pa.table({k: v for k, v in (columns | change).items() if v is not None})
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(ForeviewError, match=message):
        read_videos([tmp_path])
