"""The snippets of docs/players.md, as they are written, with the real libraries."""

import json
import re
import subprocess
import tarfile
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from PIL import Image

from tests.browser import streams
from tests.browser.test_client import note_posts
from tests.servers import Service, eventually

ROOT = Path(__file__).parents[2]
IMPORTS = {
    "dashjs": "/node_modules/dashjs/dist/modern/esm/dash.mediaplayer.min.js",
    "hls.js": "/node_modules/hls.js/dist/hls.light.mjs",
    "iwer": "/node_modules/iwer/build/iwer.module.min.js",
    "three": "/node_modules/three/build/three.module.js",
}
SERVICE = "http://127.0.0.1:8000"
CLIENT = f'import {{ Foreview }} from "{SERVICE}/foreview.js";'
VIDEO = '<video id="clip" src="clip.mp4" muted autoplay loop hidden></video>'
DASH_SETUP = """const [mpd, camera] = ["tiles.mpd", { quaternion: { x: 0, y: 0, z: 0, w: 1 } }];
const renderer = { setAnimationLoop: (frame) => setInterval(frame, 16) };"""
SOUND = 2 * streams.COLUMNS


def snippet(heading):
    section = (ROOT / "docs/players.md").read_text().split(f"# {heading}\n")[1]
    return re.search(r"```js\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    streams.write_file(folder / "clip.mp4")
    streams.write_dash(folder / "tiles.mpd")
    streams.write_hls(folder)
    return folder


@pytest.fixture(scope="module")
def site(folder):
    """A web server for that folder, and a service that allows its pages."""
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}"
        service = Service(folder, "--allow-origin", url)
        try:
            yield SimpleNamespace(url=url, service=service.ready())
        finally:
            service.stop()
            server.shutdown()


@pytest.fixture
def run(folder, site, fresh):
    """Opens a page with this script, and returns the posts that it goes on to make."""

    def run(page, script, body=""):
        posts, name = note_posts(page), f"{fresh()}.html"
        (folder / name).write_text(
            f'<script type="importmap">{json.dumps({"imports": IMPORTS})}</script>'
            f'<body style="margin: 0">{body}<script type="module">{script}</script>'.replace(
                SERVICE, site.service.url
            )
        )
        page.goto(f"{site.url}/{name}")
        return posts

    return run


def assert_faces_what_it_shows(page, yaw):
    """Foreview's yaw must be that of the pixel in the middle of the screen."""

    def shown():
        picture = Image.open(BytesIO(page.screenshot())).convert("RGB")
        return streams.yaw_of(picture.getpixel((picture.width // 2, picture.height // 2))[0])

    eventually(lambda: abs(shown() - yaw) < 12, 60)
    page.wait_for_function(f"Math.abs(window.foreview?.reply?.windows[0].yaw - {yaw}) < 8")


@pytest.mark.parametrize("once_a_segment", [True, False])
def test_dash_js_follows_the_plan_with_one_sound_and_a_short_buffer(page, run, once_a_segment):
    script = snippet("Tiled DASH in ten lines")
    if once_a_segment:
        # At 0.95 the plan also keeps a tile where the viewer dwelt before the turn.
        script = script.replace("target: 0.95", "target: 0.75")
    else:
        script = re.sub(r", { segmentS.*}", "", script).replace("target: 0.95", "budget: 5e5")
        # The request's bitrates may be those of another period.
        lower = "tiling.ladder = tiling.ladder.map((rates) => rates.map((rate) => 0.9 * rate));"
        script = script.replace("const request", f"{lower} const request")
        assert lower in script
    fetched = []
    page.on("request", lambda r: fetched.extend(re.findall(r"/(\d+)-(\d+)\.m4s", r.url)))
    posts = run(
        page,
        f"""{DASH_SETUP} {script}
        Object.assign(window, {{ foreview, videos, camera, ahead: 0 }});
        setInterval(() => {{
          for (const {{ buffered, currentTime }} of videos.slice(1)) {{
            if (buffered.length) ahead = Math.max(ahead, buffered.end(0) - currentTime);
          }}
        }}, 50);""",
    )

    def comes_to_fetch(qualities):
        """For some whole second of video that nothing has fetched yet."""
        wanted = {2 * tile + quality for tile, quality in enumerate(qualities)}
        first = max(int(number) for stream, number in fetched if int(stream) != SOUND) + 1
        for later in range(first, first + 12):
            page.wait_for_function(f"videos.every((v) => v.buffered.end(0) > {later} - 0.1)")
            if {int(stream) for stream, n in fetched if int(n) == later} - {SOUND} == wanted:
                return
        pytest.fail(f"it fetched {fetched}")

    page.wait_for_function("window.videos?.every((video) => video.currentTime > 1)")
    comes_to_fetch([0, 1, 1, 0])
    page.evaluate("camera.quaternion = { x: 0, y: 1, z: 0, w: 0 }")
    comes_to_fetch([1, 0, 0, 1])

    assert max(Counter(n for stream, n in fetched if int(stream) == SOUND).values()) == 1
    assert page.evaluate("ahead") < 4.5
    if once_a_segment:
        elapsed_s = posts[-1]["seq"] - posts[0]["seq"]
        assert len(posts) < 4 + 1.5 * elapsed_s
        assert posts[-1]["budget"] > 0


def test_dash_js_skips_no_video_after_a_seek_forward_and_back(page, run):
    run(page, f"{DASH_SETUP} {snippet('Tiled DASH in ten lines')} window.videos = videos;")

    def seek_and_play(start, end):
        page.evaluate(f"videos.forEach((video) => video.currentTime = {start})")
        page.wait_for_function(f"videos.every((video) => video.currentTime > {end})")

    page.wait_for_function("window.videos?.every((video) => video.currentTime > 0.2)")
    # The buffer reaches about 3 s ahead, so this seek leaves the seconds up to 12 unfetched.
    seek_and_play(12, 12.2)
    seek_and_play(1.5, 5)
    played = page.evaluate(
        """videos.map(({ played }) =>
          Array.from({ length: played.length }, (_, i) => [played.start(i), played.end(i)]))"""
    )
    for ranges in played:
        assert any(start < 1.6 and end > 4.9 for start, end in ranges), played


def test_three_js(page, run):
    run(
        page,
        f"""{CLIENT} import * as THREE from "three";
        const [video, scene] = [document.querySelector("video"), new THREE.Scene()];
        const map = Object.assign(new THREE.VideoTexture(video), {{ colorSpace: "srgb" }});
        const geometry = new THREE.SphereGeometry(9).scale(-1, 1, 1);
        scene.add(new THREE.Mesh(geometry, new THREE.MeshBasicMaterial({{ map }})));
        const [camera, renderer] = [new THREE.PerspectiveCamera(), new THREE.WebGLRenderer()];
        camera.rotation.y = Math.PI * 0.75;
        renderer.setSize(innerWidth, innerHeight);
        document.body.append(renderer.domElement);
        video.play();
        {snippet("three.js")}
        window.foreview = foreview;""",
        VIDEO,
    )
    assert_faces_what_it_shows(page, -45)


def test_a_frame(page, run, folder):
    # Its tarball is all that a page needs, and installing it would fetch a fork of three.js.
    subprocess.run(["npm", "pack", "--silent", "aframe@1.8.0"], cwd=folder, check=True)
    with tarfile.open(folder / "aframe-1.8.0.tgz") as package:
        library = package.extractfile("package/dist/aframe-master.min.js").read()
    (folder / "aframe.js").write_bytes(library)
    scene = """<a-scene xr-mode-ui="enabled: false">
      <a-videosphere src="#clip" foreview></a-videosphere>
      <a-entity rotation="0 135 0"><a-camera position="0 0 0"></a-camera></a-entity>
    </a-scene>"""
    run(
        page,
        f"""{CLIENT} {snippet("A-Frame")}
        document.body.insertAdjacentHTML("beforeend", `{scene}`);
        document.querySelector("video").play();
        const get = () => document.querySelector("[foreview]").components?.foreview?.foreview;
        Object.defineProperty(window, "foreview", {{ get }});""",
        f'{VIDEO}<script src="aframe.js"></script>',
    )
    assert_faces_what_it_shows(page, -45)


def test_webxr(page, run):
    run(
        page,
        f"""{CLIENT} import {{ XRDevice, metaQuest3 }} from "iwer";
        const headset = new XRDevice(metaQuest3);
        headset.installRuntime({{ forceInstall: true }});
        const video = document.querySelector("video");
        const session = await navigator.xr.requestSession("immersive-vr");
        const gl = document.createElement("canvas").getContext("webgl2", {{ xrCompatible: true }});
        session.updateRenderState({{ baseLayer: new XRWebGLLayer(session, gl) }});
        const space = await session.requestReferenceSpace("local");
        {snippet("WebXR")}
        Object.assign(window, {{ foreview, headset }});""",
        VIDEO,
    )
    page.wait_for_function("window.foreview?.reply")
    # 60° to the right, and 20° up.
    page.evaluate("headset.quaternion.set(0.1504, -0.4924, 0.0868, 0.8529)")
    page.wait_for_function(
        "foreview.reply?.windows.some(({ yaw, pitch }) => Math.hypot(yaw - 60, pitch - 20) < 6)"
    )


def test_hls_js_viewers_who_joined_at_different_times_make_one_audience(browser, run, folder, site):
    began = 1_800_000_000
    pages = [browser.new_page() for _ in range(3)]
    for page, first in zip(pages, (0, 9, 20), strict=True):
        date = datetime.fromtimestamp(began + first, UTC).isoformat()
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:2", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
        lines += [f"#EXT-X-PROGRAM-DATE-TIME:{date}"]
        lines += [f"#EXTINF:1,\nlive-{second}.ts" for second in range(first, 36)]
        (folder / f"{first}.m3u8").write_text("\n".join(lines))
        run(
            page,
            f"""{CLIENT} import Hls from "hls.js";
            const [video, playlist] = [document.querySelector("video"), "{first}.m3u8"];
            {snippet("Live streams and ads")}
            setInterval(() => foreview.pose({{ x: 0, y: 0, z: 0, w: 1 }}), 30);
            Object.assign(window, {{ foreview, video }});""",
            "<video muted autoplay></video>",
        )
        # All join 6 s before the live edge, which is at another `currentTime` for each.
        page.wait_for_function(f"window.video?.currentTime > {30 - first}")
        page.wait_for_function("foreview.at(video.currentTime)")

    def viewers(second):
        query = {"video": "final", "position": began + second}
        return site.service.http.get("/v1/audience", params=query).json()["viewers"]

    pages[-1].wait_for_function("video.currentTime > 14")
    eventually(lambda: 3 in map(viewers, range(30, 36)))
    for page in pages:
        page.close()
