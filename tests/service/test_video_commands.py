import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from foreview import main
from model.formats.cube import Cube
from service.storage.cubes import Cubes
from service.storage.database import CUBES


@pytest.fixture(autouse=True)
def _maps_at_hand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("maps.npy", np.random.default_rng(0).random((6, 9, 16)))


def videos(*arguments, status=0):
    result = CliRunner().invoke(main, ["videos", *arguments], catch_exceptions=False, color=True)
    assert result.exit_code == status, result.output
    return result.output


def test_add_replace_list_show_remove():
    assert "No videos" in videos("list")
    added = videos("add", "zoo", "maps.npy", "--fps", "1")
    assert added.startswith("Added zoo: 6 s") and added.endswith(f"in {Path.cwd() / 'data'}\n")
    assert videos("add", "zoo", "maps.npy", "--fps", "3/2").startswith("Replaced zoo: 4 s")
    assert videos("list").splitlines() == [
        "ID   CONTENT S  AUDIENCE S  VIEWERS  SOURCE",
        "zoo          4           0        0  maps in maps.npy, 1.5 a second",
    ]
    assert "4 s, one map of 32×18 a second" in videos("show", "zoo")
    with Image.open("zoo.saliency.png") as picture:
        assert (picture.format, picture.size) == ("PNG", (1208, 148))
    assert videos("remove", "zoo") == "Removed zoo\n"
    for command in ("show", "remove"):
        assert "no video 'zoo'" in videos(command, "zoo", status=1)


@pytest.mark.parametrize(
    "video", ["../../up", "/abs/olute", "..", "犀/🦏", "a\x1b[2J\nb\x00\u202e", "犀" * 256]
)
def test_any_id_is_harmless(video, tmp_path, storage, database, monkeypatch):
    if isinstance(storage, str):
        monkeypatch.setenv("FOREVIEW_DATABASE", storage)
    output = videos("add", video, "maps.npy", "--fps", "1") + videos("list") + videos("show", video)
    assert len(output.splitlines()) == 8
    assert output.replace("\n", "").isprintable()
    assert Cubes(database).read(video).info.video == video
    assert len(list(tmp_path.glob("*.saliency.png"))) == 1
    assert videos("remove", video).strip().isprintable()


@pytest.mark.parametrize("video", ["", "x" * 257, "\udcff"], ids=["empty", "long", "bytes"])
def test_a_bad_id_is_refused(video):
    assert "Invalid value for 'ID'" in videos("add", video, "maps.npy", "--fps", "1", status=2)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["maps.npy"], 1, "give that with --fps"),
        (["maps.npy", "--fps", "1/0"], 2, "not a rate"),
        (["maps.npy", "--fps", "1", "--stereo", "mono"], 1, "are for videos"),
        (["bad.npy", "--fps", "1"], 1, "cannot add bad.npy: the array holds NaN"),
        (["bad.mp4"], 1, "cannot add bad.mp4: it is not a video"),
        (["bad.mp4", "--detector", "maps.npy"], 1, "maps.npy is not an ONNX model"),
        (["missing.mp4"], 2, "does not exist"),
    ],
)
def test_a_refusal_leaves_the_earlier_cube(arguments, status, cause):
    np.save("bad.npy", np.full((1, 9, 16), np.nan))
    Path("bad.mp4").write_text("Not found")
    videos("add", "zoo", "maps.npy", "--fps", "1")
    videos("show", "zoo")
    before = Path("zoo.saliency.cube").read_bytes()
    assert cause in videos("add", "zoo", *arguments, status=status)
    assert "zoo.saliency.cube" in videos("show", "zoo")
    assert Path("zoo.saliency.cube").read_bytes() == before
    assert Cube.decode(before).info.seconds == 6


def test_a_damaged_cube_is_reported_and_can_be_removed(tmp_path, opened):
    for video in ("good", "bad"):
        videos("add", video, "maps.npy", "--fps", "1")
    with opened(tmp_path / "data").transaction(write=True) as link:
        link.execute(CUBES.update().where(CUBES.c.video == "bad").values(file=b"{"))
    assert "good" in videos("list")
    assert "not a Foreview cube" in videos("show", "bad", status=1)
    videos("remove", "bad")


def test_reading_makes_no_folder_and_a_mistyped_one_is_not_changed(tmp_path):
    assert "No videos" in videos("list", "--data", "typo")
    for command in ("remove", "reset"):
        assert "does not exist" in videos(command, "zoo", "--data", "typo", status=1)
    assert not (tmp_path / "typo").exists()


def test_help_loads_nothing_heavy():
    code = "import sys, service.cli.videos; print({'av', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
