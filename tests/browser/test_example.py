"""The example's own command and page, with a real service, judged by the pixels that it draws."""

import re
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from examples.site import install_packages, wait_until_serving
from tests.browser.firefox import firefox
from tests.examples import footage
from tests.servers import Process, Service, eventually, free_port

SECONDS = 40
PROBE = Path(__file__).with_name("example_probe.js").read_text()
# The tiles of the 6×4 grid around each yaw, on the horizon.
AROUND = {0: {8, 9, 14, 15}, 180: {6, 11, 12, 17}}
NORTH = list(range(12))


class Example(Process):
    def __init__(self, folder, port, service, *arguments):
        self.url = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "examples", *map(str, arguments), "--port", str(port)]
        command += ["--width", str(footage.WIDTH), "--fps", str(footage.FPS)]
        command += ["--foreview", service]
        super().__init__(command, folder / "example.log", cwd=Path(__file__).parents[2])
        wait_until_serving(self.process, port, "/")

    def stop(self, number=signal.SIGTERM):
        return super().stop(number)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Plays a file that is stored upside down, and says so."""
    folder, port = tmp_path_factory.mktemp("example"), free_port()
    install_packages()
    service = Service(folder, "--allow-origin", f"http://127.0.0.1:{port}")
    turned = [footage.picture(index)[::-1, ::-1] for index in range(8)]
    pictures = turned * (SECONDS * footage.FPS // 8)
    video = footage.write_video(folder / "own.mp4", pictures, tone_s=(0, SECONDS), degrees=180)
    site = Example(folder, port, service.url, video, "--seconds", SECONDS)
    example = SimpleNamespace(url=site.url, service=service.ready())
    yield example
    example.service.stop()
    site.stop()


class Player:
    """The page. No frame that it is seen to draw may mix two of the video's."""

    def __init__(self, page, url, exact_base=True):
        self.page, self.exact_base = page, exact_base
        page.goto(url)
        page.evaluate(PROBE.strip().removesuffix(";"))
        # However busy the machine, a test never runs out of video.
        page.evaluate("void (video.loop = true)")

    def face(self, yaw):
        self.page.evaluate(f"void (sphere.camera.rotation.y = {-np.radians(yaw)})")

    def seek(self, time):
        self.page.locator("#time").evaluate(
            "(slider, time) => { slider.value = time; slider.oninput(); seen.length = 0 }", time
        )

    def until(self, wanted):
        """The frames drawn from now up to one that is wanted."""
        frames = []
        self._drawn()

        def found():
            frames.extend(new := self._drawn())
            return any(map(wanted, new))

        eventually(found, 90)
        return frames

    def until_sharp_at(self, yaw, during=(0, SECONDS), planned=True):
        def wanted(frame):
            ahead, behind = (AROUND[each] & frame.sharp for each in (yaw, 180 - yaw))
            on_time = during[0] <= frame.time < during[1]
            return ahead == AROUND[yaw] and not behind and on_time and frame.planned == planned

        return self.until(wanted)

    def _drawn(self):
        frames = [SimpleNamespace(**frame) for frame in self.page.evaluate("seen.splice(0)")]
        for frame in frames:
            frame.sharp = set(frame.sharp)
            levels = frame.levels if self.exact_base else [frame.levels[t] for t in frame.sharp]
            assert not levels or np.ptp(levels) < 8, f"the picture is torn: {frame}"
        return frames


@pytest.fixture
def player(page, example):
    player = Player(page, example.url)
    player.until_sharp_at(0)
    return player


def test_the_sharp_tiles_follow_a_turn_and_the_saving_is_shown(player, page):
    player.face(180)
    frames = player.until_sharp_at(180)
    assert all(frame.blue == NORTH for frame in frames), "the rotated file is upside down"
    for frame in frames:
        level = footage.LEVELS[round(frame.time * footage.FPS) % len(footage.LEVELS)]
        assert frame.levels[0] == pytest.approx(level, abs=7)
    expect(page.locator("#saved")).to_have_text(re.compile(r"Saved [\d.]+ MB, \d+%"))

    page.locator("#target").fill("1")
    player.until(lambda frame: len(frame.sharp) > 20)


def test_seeking_forward_and_back_skips_nothing(player, page):
    # The base is fetched from 30 to 32 s, and from 37 s to the end, which leaves a hole.
    page.evaluate("video.loop = false")
    hole = re.compile(r"/(0|25)-33\.m4s")
    page.route(hole, lambda route: None)
    with page.expect_request(hole):
        player.seek(30)
    player.seek(37)
    page.unroute(hole)
    page.wait_for_function("video.currentTime > 38.2")

    player.seek(31)
    page.wait_for_function("video.currentTime > 33.5")
    played = page.evaluate("""Array.from(
      { length: video.played.length }, (_, i) => [video.played.start(i), video.played.end(i)]
    )""")
    assert any(start < 31.3 and end > 33.5 for start, end in played), played
    player.seek(31)
    player.until_sharp_at(0, during=(31, SECONDS))


def test_what_was_watched_is_sharpened_afresh_for_another_view(player, page):
    page.evaluate("""video.ontimeupdate = () => {
      if (video.currentTime > 2 && !video.seeking) video.currentTime = 0;
    }""")
    player.until_sharp_at(0, during=(1, 2))
    player.face(180)
    player.until_sharp_at(180, during=(1, 2))


def test_play_after_the_end_starts_over_sharp(player, page):
    page.evaluate("video.loop = false")
    player.seek(SECONDS - 1)
    page.wait_for_function("video.ended")
    player.face(180)
    player.until(lambda frame: frame.sharp >= AROUND[180])
    player.face(0)
    page.click("#play")
    player.until_sharp_at(0, during=(0.5, SECONDS - 1))


def test_a_paused_viewer_can_look_around(player, page):
    page.click("#play")
    player.face(180)
    player.until(lambda frame: frame.sharp >= AROUND[180])
    assert page.evaluate("video.paused")


def test_a_late_or_lost_tile_shows_the_base_and_holds_nothing_up(page, example):
    # Stream 0 is the base, so these are tiles 8 and 9.
    late, lost, held = re.compile(r"/9-\d+\.m4s"), re.compile(r"/10-\d+\.m4s"), []
    page.route(late, lambda route: held.append(route))
    page.route(lost, lambda route: route.abort())
    failed = []
    page.on("requestfailed", lambda request: failed.append(request.url))
    player = Player(page, example.url)
    frames = player.until(lambda frame: frame.time > 3.2 and frame.sharp >= {14, 15})
    assert held and not any(frame.sharp & {8, 9} for frame in frames)
    assert any(map(late.search, failed)), "a download goes on after its segment is over"

    # The rest come at once, and one joins in the middle of its segment.
    page.evaluate("video.pause()")
    for route in held:
        route.continue_()
    page.unroute(late)
    player.until(lambda frame: 8 in frame.sharp)
    page.unroute(lost)
    page.evaluate("video.play()")
    player.until_sharp_at(0)


def test_it_starts_by_itself_and_has_sound_at_a_click(page, example):
    # Any script from the test would count as a gesture, so the tiles' requests show that it plays.
    with page.expect_request(re.compile(r"/9-([3-9]|\d\d)\.m4s")):
        page.goto(example.url)
    expect(page.locator("#sound")).to_have_text("Unmute")
    page.click("#sound")
    page.evaluate("""() => {
      const video = document.querySelector("video");
      const audio = new AudioContext();
      window.analyser = audio.createAnalyser();
      audio.createMediaElementSource(video).connect(analyser);
    }""")
    page.wait_for_function("""() => {
      const wave = new Float32Array(analyser.fftSize);
      analyser.getFloatTimeDomainData(wave);
      return Math.max(...wave) > 0.2;
    }""")


def test_it_plays_on_while_the_service_restarts(player, example):
    old = example.service
    old.stop()
    try:
        player.face(180)
        player.until_sharp_at(180, planned=False)
    finally:
        allowed = ("--allow-origin", example.url)
        example.service = Service(old.data.parent, *allowed, port=old.port).ready()
    player.until_sharp_at(180)


def test_a_second_run_plays_its_own_video(page, start, tmp_path):
    port, nowhere = free_port(), f"http://127.0.0.1:{free_port()}"
    for flip, blue in ((1, NORTH), (-1, list(range(12, 24)))):
        video = footage.write_video(tmp_path / "same.mp4", [footage.picture(0)[::flip]] * 20)
        site = start(Example, port, nowhere, video)
        frames = Player(page, site.url).until(lambda frame: frame.sharp >= AROUND[0])
        assert all(frame.blue == blue for frame in frames)
        page.goto("about:blank")
        site.stop()


def test_firefox_plays_it_sharp_and_in_step(example, tmp_path):
    with firefox(tmp_path) as tab:
        player = Player(tab, example.url, exact_base=False)
        player.until_sharp_at(0, during=(1, SECONDS))
        player.face(180)
        frames = player.until_sharp_at(180)
    assert all(frame.blue == NORTH for frame in frames)
