"""The example's own command and page, with real dash.js players and a real service."""

import re
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import httpx
import numpy as np
import pytest

from examples import scene, source
from examples.__main__ import install_packages
from examples.tiling import write_dash
from tests.servers import Process, Service, eventually, free_port

HIGH = 2
# The tiles of a 4×2 grid that lie around each yaw.
AROUND = {45: {2, 6}, -135: {0, 4}}
BEHIND = {45: AROUND[-135], -135: AROUND[45]}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("example"), free_port()
    url = f"http://127.0.0.1:{port}"
    install_packages()
    example = SimpleNamespace(url=url, service=Service(folder, "--allow-origin", url))
    command = [sys.executable, "-m", "examples", "--width", "256", "--fps", "3", "--seconds", "80"]
    command += ["--port", str(port), "--foreview", example.service.url]
    site = Process(command, folder / "log", cwd=Path(__file__).parents[2])

    def answers():
        assert site.process.poll() is None, site.log()
        try:
            return httpx.get(url, trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        eventually(answers, 120)
        example.service.ready()
        yield example
    finally:
        example.service.stop()
        site.stop(signal.SIGTERM)


class Player:
    """The page, and the segments that it really requests."""

    def __init__(self, page, url):
        self.page, self.requested = page, {}
        page.on("request", self._note)
        page.goto(url)
        page.evaluate("import('/main.js').then((main) => void Object.assign(window, main))")

    def _note(self, request):
        if match := re.search(r"/(\d+)-(\d+)\.m4s", request.url):
            tile, quality = divmod(int(match[1]), 3)
            self.requested.setdefault(int(match[2]) - 1, {})[tile] = quality

    def face(self, yaw):
        self.page.evaluate("(yaw) => { sphere.camera.rotation.y = -yaw * Math.PI / 180 }", yaw)
        # A whole second of history at rest, so that the turn is not expected to go on.
        self.page.wait_for_function(
            "(since) => foreview.reply?.seq > since + 1.2",
            arg=self.page.evaluate("performance.now() / 1000"),
        )

    def next_qualities(self):
        """Of the first second that no tile has asked for, or is about to."""
        second = max(self.requested, default=0) + 2
        while len(self.requested.get(second, ())) < 8:
            self.page.wait_for_event("request")
        return self.requested[second]

    def assert_sharp_at(self, yaw):
        # A machine that freezes for a moment leaves one second to dash.js's own rules.
        for _ in range(2):
            high = {tile for tile, quality in self.next_qualities().items() if quality == HIGH}
            if high >= AROUND[yaw] and not high & BEHIND[yaw]:
                return
        pytest.fail(f"facing {yaw}°, it requested {self.requested}")

    def play_on(self, seconds=1):
        start = self.page.evaluate("Math.max(...videos.map((video) => video.currentTime))")
        self.page.wait_for_function(
            "(time) => videos.every((video) => video.currentTime > time)", arg=start + seconds
        )


@pytest.fixture
def player(page, example):
    player = Player(page, example.url)
    player.play_on(0.2)
    return player


def test_the_sharp_segments_follow_a_turn_of_the_head(player):
    for yaw in AROUND:
        player.face(yaw)
        player.assert_sharp_at(yaw)


def test_playback_survives_a_seek_a_pause_and_a_restart(player, page, example):
    player.face(-135)
    page.locator("#time").evaluate(
        "(slider) => { slider.value = 30; slider.dispatchEvent(new Event('input')) }"
    )
    page.wait_for_function("videos.every((video) => video.currentTime > 30) && foreview.at(33)")
    player.assert_sharp_at(-135)
    assert 20 not in player.requested

    page.click("#play")
    page.wait_for_function("videos.every((video) => video.paused)")
    paused_at = page.evaluate("videos[0].currentTime")
    player.face(45)
    assert page.evaluate("videos[0].currentTime") == pytest.approx(paused_at, abs=0.4)
    page.click("#play")
    player.play_on(0.2)

    old = example.service
    old.stop()
    page.wait_for_function("!foreview.reply")
    player.play_on()
    assert len(player.next_qualities()) == 8

    example.service = Service(old.data.parent, "--allow-origin", example.url, port=old.port).ready()
    page.wait_for_function("foreview.reply")
    player.assert_sharp_at(45)


def test_a_users_video_is_cut_where_the_mpd_says(tmp_path):
    with av.open(tmp_path / "own.mkv", "w") as output:
        stream = output.add_stream("ffv1", 7)
        stream.width, stream.height = 320, 160
        for frame in scene.frames(320, 3, 7):
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    write_dash(source.frames(tmp_path / "own.mkv", 2, 4), 4, 256, tmp_path)

    srd = re.findall(r'srd:2014" value="(.*?)"', (tmp_path / "tiles.mpd").read_text())
    assert len(srd) == 8 and srd[6] == "0,128,64,64,64,256,128"
    assert len(list(tmp_path.glob("*.m4s"))) == 8 * 3 * 2
    joined = tmp_path / "tile.mp4"
    joined.write_bytes(b"".join((tmp_path / n).read_bytes() for n in ("20-init.mp4", "20-2.m4s")))
    with av.open(joined) as tile:
        frames = list(tile.decode(video=0))
    assert [frame.time for frame in frames] == [1, 1.25, 1.5, 1.75]
    whole = next(scene.frames(256, 1, 1)).to_ndarray()
    got = frames[0].to_ndarray(format="rgb24")
    assert np.mean(got, (0, 1)) == pytest.approx(np.mean(whole[64:, 128:192], (0, 1)), abs=8)
