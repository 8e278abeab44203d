"""Firefox, driven by WebDriver BiDi: Playwright works only with its own build of it."""

import json
import os
import re
import shutil
import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path

from websockets.sync.client import connect

from tests.servers import Process, eventually

PREFERENCES = {
    # Its own background requests then go nowhere. The tests use loopback's address.
    "network.dns.disabled": True,
    # A machine without a GPU draws in software.
    "webgl.force-enabled": True,
}


class Tab:
    """The two calls that the tests need, named as on Playwright's page."""

    def __init__(self, socket):
        self._socket = socket
        self._call("session.new", capabilities={})
        self._id = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._id, url=url, wait="complete")

    def evaluate(self, script):
        answer = self._call(
            "script.evaluate",
            expression=f"(async () => JSON.stringify((await ({script})) ?? null))()",
            target={"context": self._id},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self._socket.recv(timeout=120))
        assert answer["type"] == "success", answer
        return answer["result"]


@contextmanager
def firefox(folder):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program and shutil.which("Xvfb"), "scripts/test installs Firefox and Xvfb for the tests"
    (profile := folder / "profile").mkdir()
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))

    with ExitStack() as stack:

        def start(command, announcement, **options):
            process = Process(command, folder / f"{Path(command[0]).name}.log", **options)
            stack.callback(process.stop, signal.SIGTERM)
            return eventually(lambda: re.search(announcement, process.log(), re.M), 120)[1]

        # Headless Firefox has no WebGL, so it gets a virtual screen.
        display = start(["Xvfb", "-displayfd", "1", "-screen", "0", "520x440x24"], r"^(\d+)\n")
        address = start(
            [program, "--profile", profile, "--remote-debugging-port", "0"],
            r"listening on (ws://\S+)\n",
            env=os.environ | {"DISPLAY": f":{display}", "MOZ_ENABLE_WAYLAND": "0"},
        )
        yield Tab(stack.enter_context(connect(f"{address}/session", proxy=None)))
