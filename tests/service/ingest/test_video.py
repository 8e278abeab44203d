import socket
import wave
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from model.errors import ForeviewError
from service.ingest import sources

cube_from_source = partial(sources.cube_from_source, projection="equirectangular")


@pytest.fixture
def frames(scene):
    """Frame n has its object in column 3n."""
    return [scene(3 * n) for n in range(8)]


def refuses(path, cause, **options):
    with pytest.raises(ForeviewError, match=cause):
        cube_from_source("v", path, **options)


@pytest.mark.parametrize(
    ("name", "codec", "start"),
    [
        ("a.mp4", "libx264", 0),
        ("a.mp4", "libx264", 10),
        ("a.ts", "libx264", 3600.5),
        ("a.mkv", "ffv1", 10),
        ("a.webm", "libvpx", 0),
        ("a.avi", "mpeg4", 0),
    ],
)
def test_media_time_starts_with_the_file(film, frames, peaks, name, codec, start):
    path = film(name, frames, codec=codec, times=start + np.arange(8) / 2)
    assert peaks(cube_from_source("v", path)) == [0, 6, 12, 18]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_follows_the_timestamps(film, frames, peaks, name):
    times = [0, 0.1, 0.2, 0.9, 1.1, 4.0, 4.9, 5.0]
    path = film(name, frames, rate=10, times=times, encoder={"bf": "0"})
    assert peaks(cube_from_source("v", path)) == [0, 9, 12, 12, 15, 21]


def test_a_raw_stream_needs_a_rate(film, frames, peaks):
    path = film("a.h264", frames)
    refuses(path, "no timestamps")
    assert peaks(cube_from_source("v", path, fps=4)) == [0, 12]
    refuses(film("a.mp4", frames), "drop --fps", fps=4)


def test_timestamps_that_restart_are_refused(film, frames):
    path = film("a.ts", frames)
    path.write_bytes(path.read_bytes() * 2)
    refuses(path, "jump back|damaged")


@pytest.mark.parametrize(
    ("axis", "name", "stated", "stereo"),
    [
        (0, "a.mkv", {"metadata": {"stereo_mode": "top_bottom"}}, None),
        (1, "a.mkv", {"metadata": {"stereo_mode": "left_right"}}, None),
        (0, "a.mp4", {"encoder": {"x264-params": "frame-packing=4"}}, None),
        (0, "a.mp4", {}, "top-bottom"),
        (1, "a.mkv", {"metadata": {"stereo_mode": "top_bottom"}}, "side-by-side"),
    ],
)
def test_stereo_takes_the_first_eye(film, scene, peaks, axis, name, stated, stereo):
    path = film(name, [np.concatenate([scene(5), scene(20)], axis)], **stated)
    cube = cube_from_source("v", path, stereo=stereo)
    assert peaks(cube) == [5]
    assert cube.maps_SHW[0, :, 5].argmax() == 8


def test_a_video_without_colour_must_be_declared(film, scene):
    path = film("a.mp4", [scene(5, ground=0)])
    refuses(path, "--as maps.*--as footage")
    as_maps, as_footage = (cube_from_source("v", path, kind=kind) for kind in ("maps", "footage"))
    assert as_maps.maps_SHW[0, 8, [5, 20]].tolist() == [255, 0]
    assert as_footage.maps_SHW[0, 8, [5, 20]].tolist() == pytest.approx([255, 58], abs=3)


def test_footage_may_open_in_black(film, scene, peaks):
    cube = cube_from_source("v", film("a.mp4", [0 * scene(5), scene(5)], rate=1))
    assert (cube.maps_SHW[0] == 255).all()
    assert peaks(cube)[1] == 5


def test_a_grey_pixel_format_means_maps_of_any_shape_and_rate(film, scene, peaks):
    maps = [scene(n, ground=0, size=(64, 64)) for n in range(4)]
    path = film("a.mkv", maps, codec="ffv1", pixels="gray16le")
    assert peaks(cube_from_source("v", path)) == [0, 2]
    assert peaks(cube_from_source("v", path, fps=1)) == [0, 1, 2, 3]


def test_coloured_maps_are_refused(film, frames):
    refuses(film("a.mp4", frames), "frame at 0 s is in colour", kind="maps")


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mkv", "libx264", {}),
        ("a.avi", "mpeg4", {}),
    ],
)
def test_a_truncated_video_is_refused(film, name, codec, muxer):
    noise = np.random.default_rng(0).integers(0, 256, (12, 64, 128, 3), np.uint8)
    path = film(name, noise, codec=codec, muxer=muxer)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    refuses(path, "truncated")


def test_other_files_are_named_for_what_they_are(tmp_path, scene):
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    Image.fromarray(scene(5)).save(tmp_path / "a.jpg")
    (tmp_path / "a.txt").write_text("Not a video.\n" * 100)
    (tmp_path / "a.mp4").write_text("<html>404</html>")
    (tmp_path / "a.mkv").touch()
    np.savez(tmp_path / "a.npz", np.ones((1, 9, 16)))
    for suffix, cause in {
        "wav": "only audio",
        "jpg": "one image",
        "txt": "no video stream|not a video",
        "mp4": "not a video",
        "mkv": "empty",
        "npz": "np.save",
    }.items():
        refuses(tmp_path / f"a.{suffix}", cause)


def test_a_name_like_a_url_is_a_local_file(film, frames, tmp_path, monkeypatch):
    film("concat:a%d.mp4", frames)
    monkeypatch.chdir(tmp_path)
    assert cube_from_source("v", Path("concat:a%d.mp4")).info.seconds == 4


def test_a_playlist_is_not_followed(film, frames, tmp_path):
    film("a.ts", frames)
    (tmp_path / "local.ffconcat").write_text("ffconcat version 1.0\nfile a.ts\n")
    refuses(tmp_path / "local.ffconcat", "not a video")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        (tmp_path / "remote.m3u8").write_text(
            "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n"
            f"http://127.0.0.1:{server.getsockname()[1]}/a.ts\n#EXT-X-ENDLIST\n"
        )
        refuses(tmp_path / "remote.m3u8", "not a video")
        with pytest.raises(BlockingIOError):
            server.accept()
