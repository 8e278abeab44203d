"""Plays the example in Chromium with one viewer's head, and counts what really crosses the wire."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, Request, WebSocket, sync_playwright

from examples.encoder import BASE, SHARP, TARGET
from examples.saving.compare import read_tiles, sharp_ladders
from examples.saving.encodes import Footage
from examples.saving.methods import plan
from examples.saving.predictions import BUFFERS_S, FRAMING_BYTES, Client
from examples.saving.scores import COST_TITLES, Cost, Meter
from examples.saving.viewports import FOV_DEG, Viewing
from examples.site import HOST, wait_until_serving
from loadtest.bench.rig import free_port
from model.errors import ForeviewError
from training.evaluation.tables import markdown

_BUFFER_S = BUFFERS_S[0]
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--enable-unsafe-swiftshader",
]
_FOLLOW = """async ({ t, yaw, pitch, start }) => {
  const { video, sphere } = await import("/main.js");
  if (!video.readyState) await new Promise((loaded) => (video.onloadedmetadata = loaded));
  video.currentTime = start;
  (function turn() {
    const pose = Math.max(t.findLastIndex((time) => time <= video.currentTime), 0);
    sphere.camera.rotation.set(pitch[pose], -yaw[pose], 0);
    requestAnimationFrame(turn);
  })();
}"""


def check(footage: Footage, viewing: Viewing, client: Client, round_trip_s: float) -> str:
    """A table of the replay's bytes beside the browser's. `client` replays this viewing alone."""
    with _example(footage) as url:
        real, header_bytes = _play(url, viewing, round_trip_s)
    described = read_tiles(footage, SHARP)
    share_NT = client.shares(SHARP.grid, audience=False)[_BUFFER_S]
    fetched_NT = plan(share_NT, sharp_ladders(described), TARGET)
    meter = Meter(footage, [viewing], header_bytes)
    tiles = meter.tiles(SHARP, fetched_NT, client.message_bytes(described))
    replayed = meter.whole(BASE).plus(tiles)
    counted = [meter.kbps(real[part]) for part in Cost._fields]
    rows = [
        [name, *(f"{kbps:,.1f}" for kbps in (*cost, sum(cost)))]
        for name, cost in (("The replay", replayed), ("Chromium", counted))
    ]
    return (
        f"## Viewer {viewing.trace.viewer} in a browser, in kbit/s\n\n"
        f"{markdown(['', *COST_TITLES, 'Total'], rows)}\n\n"
        f"Both count {header_bytes} bytes of headers a request, as this browser and server sent."
    )


@contextmanager
def _example(footage: Footage) -> Iterator[str]:
    port = free_port()
    options = {"seconds": footage.seconds, "width": footage.width, "fps": footage.fps}
    options |= {"buffer": _BUFFER_S, "port": port}
    command = [sys.executable, "-m", "examples", str(footage.path.resolve())]
    command += [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.DEVNULL
    ) as site:
        try:
            wait_until_serving(site, port, "/")
            yield f"http://{HOST}:{port}/"
        finally:
            site.terminate()


def _play(url: str, viewing: Viewing, round_trip_s: float) -> tuple[Counter[str], int]:
    """The bytes for the scored seconds, by the parts of a cost, and of a request's headers."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise ForeviewError("the check in a browser needs chromium on the path")
    trace, seconds = viewing.trace, viewing.seconds
    # A window of this shape has the replay's field of view.
    width, height = np.rint(300 * np.tan(np.radians(FOV_DEG) / 2)).astype(int).tolist()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        page = browser.new_page(viewport={"width": width, "height": height})
        _delay(page, round_trip_s)
        counter = _Counter(page, seconds)
        page.goto(url)
        head = {
            "t": trace.t,
            "yaw": np.radians(trace.yaw_deg),
            "pitch": np.radians(trace.pitch_deg),
        }
        start = max(seconds.start - max(BUFFERS_S), 0)
        page.evaluate(
            _FOLLOW, {name: each.tolist() for name, each in head.items()} | {"start": start}
        )
        played = f"document.querySelector('video').currentTime > {seconds.stop - 0.5}"
        page.wait_for_function(played, timeout=(60 + 5 * len(seconds)) * 1000, polling=200)
        return counter.totals()


def _delay(page: Page, round_trip_s: float) -> None:
    link = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", link | {"latency": round_trip_s * 1000})


class _Counter:
    """Collects a page's requests for video, and its messages to and from Foreview."""

    def __init__(self, page: Page, seconds: range) -> None:
        self._seconds = seconds
        self._requests: dict[str, Request] = {}
        self._bytes: Counter[str] = Counter()
        page.on("requestfinished", self._note)
        page.on("websocket", self._listen)

    def totals(self) -> tuple[Counter[str], int]:
        headers = []
        for url, request in list(self._requests.items()):
            part = "overhead"
            if segment := re.search(r"/(\d+)-(\d+)\.m4s$", url):
                if int(segment[2]) - 1 not in self._seconds:
                    continue
                part = "base" if segment[1] == "0" else "tiles"
            sizes = request.sizes()
            self._bytes[part] += sizes["responseBodySize"]
            headers.append(sizes["requestHeadersSize"] + sizes["responseHeadersSize"])
        self._bytes["overhead"] += sum(headers)
        return self._bytes, round(sum(headers) / len(headers))

    def _note(self, request: Request) -> None:
        # A second request for an address is answered by the browser's cache.
        if "/media/" in request.url:
            self._requests.setdefault(request.url, request)

    def _listen(self, socket: WebSocket) -> None:
        def count(message: str | bytes) -> None:
            # A post's windows are pairs, and a reply's are objects.
            windows = json.loads(message).get("windows", [])
            if any((w[0] if isinstance(w, list) else w["start"]) in self._seconds for w in windows):
                self._bytes["foreview"] += len(message) + FRAMING_BYTES

        socket.on("framesent", count)
        socket.on("framereceived", count)
