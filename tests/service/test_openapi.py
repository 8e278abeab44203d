"""Schemathesis sends what the OpenAPI document allows, and what it does not.

It runs as a command, and loads this file for the hooks.
"""

import io
import json
import math
import os
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch

import numpy as np
import schemathesis

from tests.servers import Service

ADMIN = "Bearer an-admin-key-for-tests"
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


def saliency_maps():
    np.save(file := io.BytesIO(), np.random.default_rng(0).random((4, 9, 16)))
    return file.getvalue()


@schemathesis.hook
def map_case(context, case):
    """Keeps the rules that a schema cannot state, so that valid cases get past the door."""
    if not case.meta.generation.mode.is_positive:
        return case
    if case.path.endswith("/predict"):
        make_consistent(case.body)
    elif case.method == "PUT" and "{video}" in case.path:
        case.body = saliency_maps()
        case.query.setdefault("fps", 2)
    elif case.method == "GET" and len(case.path_parameters.get("video", "")) % 2:
        case.path_parameters["video"] = "known"
    return case


@schemathesis.hook
def before_call(context, case, kwargs):
    """Schemathesis reuses ids from replies, and would delete the video that reads depend on."""
    if case.method.upper() == "DELETE" and case.path_parameters.get("video") == "known":
        case.path_parameters["video"] = "spare"


def make_consistent(post):
    for pose in post["poses"]:
        length = math.hypot(*map(pose.get, "xyzw"))
        usable = 1e-300 < length < math.inf
        pose.update({axis: pose[axis] / length if usable else 0.5 for axis in "xyzw"})
    # A single short step shows that the clock is in seconds.
    last = post["poses"][-1]
    post["poses"].append(last | {"t": last["t"] - math.copysign(0.1, last["t"])})
    post.setdefault("position", 0)
    for window in post.get("windows") or ():
        window.sort()
    for layout in [name for name in ("srd", "cube", "grid") if post.get(name)][1:]:
        del post[layout]
    if post.get("srd"):
        post["srd"] = [tile or "0,0,0,1,1,2,2" for tile in post["srd"]]
    if post.get("cube") or math.prod(post.get("grid", ())) > 256:
        post.pop("projection", None)
        post.pop("stereo", None)
    if post.get("sizes"):
        post["sizes"] = [None] * len(post.get("windows") or ())
    if max(post.get("fov", [90])) < 4:
        post["fov"][0] = 4
    if not post.get("ladder"):
        for name in ("budget", "target", "sizes"):
            post.pop(name, None)
    elif post.get("budget") is None:
        post["budget"] = 1e7


def test_no_request_faults_the_service_or_gets_a_reply_outside_the_schema(
    start, tmp_path, pytestconfig
):
    service = start(Service, "--admin-key", ADMIN.split()[1]).ready()
    service.http.put(
        "/admin/videos/known?fps=1", content=saliency_maps(), headers={"Authorization": ADMIN}
    ).raise_for_status()

    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"]
    command += ["--seed=1", "--max-examples=80", "--phases=examples,coverage,fuzzing"]
    command += [f"--checks={','.join(CHECKS)}", f"--header=Authorization: {ADMIN}"]
    command += ["--suppress-health-check=all", "--report-har-path=calls.har"]
    env = {"SCHEMATHESIS_HOOKS": __file__, "PYTHONPATH": pytestconfig.rootpath, "no_proxy": "*"}
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | env, capture_output=True, encoding="utf-8"
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Traceback" not in service.log()

    calls = json.loads((tmp_path / "calls.har").read_bytes())["log"]["entries"]

    def statuses(pattern):
        return Counter(
            call["response"]["status"]
            for call in calls
            if fnmatch("{method} {url}".format_map(call["request"]), pattern)
        )

    posts = statuses("POST */predict")
    # Most of the rest are invalid on purpose.
    assert posts[200] > posts.total() / 5, posts
    for pattern in ("PUT */admin/videos/*", "GET */admin/videos/*", "GET */admin/pictures/*"):
        assert statuses(pattern)[200] >= 5, pattern


PLAYER = """
import type { components, paths } from "./api.js";

type Route = paths["/v1/sessions/{id}/predict"]["post"];
const poses = [{ t: 0, x: 0, y: 0, z: 0, w: 1 }];
const posts: Route["requestBody"]["content"]["application/json"][] = [
  { poses },
  { poses, grid: [16, 9], cube: true },
  { poses, grid: [16, 9], cube: false, srd: ["0,0,0,1,1,2,1", [1, 0, 1, 1, 2, 1]] },
  { poses, grid: [3, 1], video: "v", position: 0, windows: [[0, 1]], ladder: [1, 2], budget: 9 },
  { poses, grid: [3, 4], projection: "cubemap", stereo: "top-bottom", ladder: [0, 1], target: 1 },
  { poses, grid: [1, 1], position: 0, windows: [[0, 1]], ladder: [1], target: 1, sizes: [[[9]]] },
  { poses, tiles: false },
];
// @ts-expect-error: the types must be strict enough to be of use.
const wrong: components["schemas"]["Post"] = { poses, kind: "all" };
for (const post of posts) {
  const response = await fetch("URL", { method: "POST", body: JSON.stringify(post) });
  const reply: Route["responses"][200]["content"]["application/json"] = await response.json();
  console.log(reply.windows[0].tiles?.length);
}
"""


def test_a_generated_typescript_client_compiles_and_is_answered(memory_service, tmp_path):
    def run(command):
        done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "openapi.json").write_bytes(memory_service.http.get("/openapi.json").content)
    url = f"{memory_service.url}/v1/sessions/generated/predict"
    (tmp_path / "player.mts").write_text(PLAYER.replace("URL", url))
    run("npm install --prefix . --no-audit openapi-typescript@7.13.0 typescript@5.9.3")
    run("npx openapi-typescript openapi.json --output api.d.ts")
    run("npx tsc --strict --module nodenext player.mts")
    assert run("node player.mjs").split() == ["144", "6", "2", "3", "12", "1", "undefined"]
