"""From a user's file to the example's DASH stream."""

import io
import re

import av
import numpy as np
import pytest
from click.testing import CliRunner

from examples import scene, source
from examples.__main__ import main
from examples.encoder import MANIFEST, Layer, file_sizes, fitting_width, stream_file, write_dash
from tests.examples import footage
from tests.servers import free_port

SPOT = np.zeros((120, 240, 3), np.uint8) + np.uint8([40, 128, 128])
SPOT[20:40, 160:180, 0] = 220


def decode(folder, stream, *numbers):
    joined = b"".join(stream_file(folder, stream, n).read_bytes() for n in (0, *numbers))
    with av.open(io.BytesIO(joined)) as container:
        return list(container.decode(container.streams[0]))


def test_a_video_is_cut_where_the_mpd_says(tmp_path):
    video = footage.write_video(tmp_path / "own.mkv", [SPOT] * 21, fps=7)
    layers = [Layer(30, shrink=2), Layer(20, (3, 2))]
    write_dash(tmp_path, layers, source.frames(video, 240, 4, 2), 4, source.sound(video))

    srd = re.findall(
        r'<(\w+)Property \S+srd:2014" value="(.*?)"', (tmp_path / MANIFEST).read_text()
    )
    assert len(srd) == 7
    assert srd[0] == ("Supplemental", "0,0,0,240,120,240,120")
    assert srd[3] == ("Essential", "0,160,0,80,60,240,120")
    assert [len(file_sizes(tmp_path, stream)) for stream in range(8)] == [3] * 7 + [0]
    frames = decode(tmp_path, 3, 2)
    assert [frame.time for frame in frames] == [1, 1.25, 1.5, 1.75]
    assert frames[0].to_ndarray()[:60] == pytest.approx(SPOT[:60, 160:, 0], abs=12)
    assert decode(tmp_path, 0, 1)[0].width == 120


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_turned_or_mirrored_file_is_read_upright(tmp_path, quarters, hflip):
    # A player turns the stored picture anticlockwise, and then mirrors it.
    stored = np.rot90(SPOT[:, ::-1] if hflip else SPOT, -quarters)
    video = footage.write_video(
        tmp_path / "v.mp4", [stored] * 2, degrees=90 * quarters, hflip=hflip
    )
    frame = next(source.frames(video, 240, 10, 1))
    assert frame.to_ndarray()[:120].astype(int) == pytest.approx(SPOT[..., 0], abs=3)


def test_the_sound_keeps_its_place_and_lasts_as_long_as_the_picture(tmp_path):
    video = footage.write_video(tmp_path / "v.mkv", [SPOT] * 40, tone_s=(1, 2))
    write_dash(tmp_path, [Layer(30)], source.frames(video, 240, 5, 3), 5, source.sound(video))
    frames = decode(tmp_path, 1, *range(1, len(file_sizes(tmp_path, 1))))
    loud_s = [frame.time for frame in frames if frame.to_ndarray().max() > 0.1]
    assert [loud_s[0], loud_s[-1], frames[-1].time] == pytest.approx([1, 2, 3], abs=0.1)


def test_the_scene_has_its_own_sound(tmp_path):
    write_dash(tmp_path, [Layer(30)], scene.frames(240, 5, 2), 5, scene.sound())
    assert max(frame.to_ndarray().max() for frame in decode(tmp_path, 1, 2)) > 0.05


def test_a_width_is_rounded_to_even_tiles():
    layers = [Layer(30, shrink=4), Layer(30, (6, 4))]
    assert [fitting_width(width, layers) for width in (1920, 2000, 4096)] == [1920, 1968, 4080]


def test_a_file_that_is_no_video_gets_one_line(tmp_path):
    (text := tmp_path / "notes.mp4").write_text("no video")
    arguments = [str(text), "--port", str(free_port()), "--foreview", "http://127.0.0.1:1"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1 and f"Error: cannot use {text}: it is not a video" in result.output
