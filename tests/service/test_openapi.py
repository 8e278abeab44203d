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
    if not post.get("ladder"):
        post.pop("budget", None)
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
