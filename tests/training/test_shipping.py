"""From a log to a promoted model, by the commands and code that docs/training.md gives."""

import gzip
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from model.runner import Runner
from tests.heads import poses, second, write_heads
from tests.servers import Service, eventually

PAGE = (Path(__file__).parents[2] / "docs/training.md").read_text("utf-8")


def block(language, holding):
    (found,) = [b for b in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S) if holding in b]
    return found


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # so that the path is put back afterwards


def test_a_gzipped_json_log_becomes_the_model_that_serves_everyone(command, start):
    """The viewers never stop turning, as no real ones do, so there is something to learn."""
    t = np.arange(12 * 30 + 1) / 30
    log = [
        {"video": f"v{video}", "viewer": f"u{viewer}"} | pose
        for video in range(6)
        for viewer in range(4)
        for pose in poses(t, 67 * video + 90 * viewer + 40 * t, 5 * np.sin(t))
    ]
    Path("heads.json.gz").write_bytes(gzip.compress(json.dumps(log).encode()))
    service = start(Service).ready()

    def served():
        return [service.predict(n, poses(0))["model"].startswith("mine-") for n in range(100)]

    *lines, promote = block("sh", "models promote").replace("2000", "60").splitlines()
    printed = "".join(command(*shlex.split(line)[1:]) for line in lines)
    assert "videos: 1; viewers: 4" in printed and "Verdict: better" in printed
    assert 0 < sum(eventually(lambda: any(found := served()) and found)) < 20
    command(*shlex.split(promote)[1:])
    eventually(lambda: all(served()))

    compared = ("--model", "deployed", "--model", "shipped", "--require", "not-worse")
    assert command("evaluate", "lab.parquet", *compared, fails=True).endswith("Verdict: worse\n")


def test_a_users_own_module_trains_exports_serves_and_is_fine_tuned(command, start):
    code = block("python", "class Mine")
    assert len(code.splitlines()) <= 30
    Path("mine.py").write_text(code)
    short = "steps = 60\nbatch_size = 128\nvalidation_samples = 256\nvalidate_every = 30\n"
    Path("short.toml").write_text(short)
    Path("mine.toml").write_text(short + block("toml", "mine:Mine"))
    write_heads(Path("lab.parquet"), 2, 6, 10, speed=40)
    command("train", "lab.parquet", "--config", "mine.toml")
    command("export", "--name", "mine")
    assert Runner(Path("model.onnx"), "cpu").info.network["options"] == {"width": 256}
    command(
        "train", "lab.parquet", "--from", "model.onnx", "--config", "short.toml", "--out", "more"
    )
    scored = command("evaluate", "lab.parquet", "--held-out", "more", "--model", "model.onnx")
    assert "lab (10 predictions)" in scored, "one viewer of two videos was held out"
    assert "held out viewers, not videos" in scored

    Path("mine.py").unlink()
    service = start(Service, "--model", "model.onnx").ready()
    reply = service.predict("a", second(0, speed=40), kind="share")
    assert reply["model"].startswith("mine-") and 20 < reply["windows"][1]["yaw"] < 90
    assert sum(reply["windows"][0]["tiles"]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("absent:Net", "cannot import absent:Net"),
        ("os:getcwd", "not a subclass of torch.nn.Module"),
        ("wrong.py:Net", "must return a mixture of [batch, 12, 5, components]"),
        ("some/path", "module"),
    ],
)
def test_a_module_that_will_not_do_is_explained(command, module, words):
    code = "import torch\nclass Net(torch.nn.Module):\n def forward(self, *inputs): return inputs"
    Path("wrong.py").write_text(code)
    Path("bad.toml").write_text(f'[network]\nmodule = "{module}"')
    write_heads(Path("lab.parquet"), 2, 2, 7)
    assert words in command("train", "lab.parquet", "--config", "bad.toml", fails=True)
