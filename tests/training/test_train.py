"""Training and export, through the commands."""

import json
import logging
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch._subclasses import FakeTensorMode

from model import SHIPPED_MODEL
from model.cmmst.realtime import Realtime
from model.errors import ForeviewError
from model.runner import Runner
from model.sphere import wrap
from tests.heads import poses, second, write_heads
from tests.model.test_files import damaged
from tests.servers import Service, eventually
from training.fit.base_model import BaseModelFile
from training.fit.checkpoint import Checkpoint
from training.fit.config import read_config
from training.fit.export import check_parity
from training.fit.train import Trainer

TINY = """
steps = 30
batch_size = 32
validate_every = 10
validation_samples = 64
[network]
width = 8
"""
# Wide enough for both optimizers to have weights to train.
MUON = 'optimizer = "muon"\nbfloat16 = true' + TINY.replace("width = 8", "width = 12")
RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with traces and a tiny config, as the working directory."""
    monkeypatch.chdir(tmp_path)
    write_heads(tmp_path / "heads.parquet", videos=5, viewers=4, seconds=10)
    (tmp_path / "tiny.toml").write_text(TINY)
    return tmp_path


def same_weights(a, b):
    return all(torch.equal(a.weights[name], b.weights[name]) for name in a.weights)


@pytest.mark.parametrize("config", [TINY, MUON], ids=["adamw", "muon"])
def test_a_seeded_run_learns_and_resumes_as_if_never_stopped(project, command, monkeypatch, config):
    (project / "tiny.toml").write_text(config)
    train = ("train", "heads.parquet", "--config", "tiny.toml", "--device", "cpu", "--out")
    command(*train, "whole")
    command(*train, "other", "--seed", 1)
    step = Trainer._step

    def interrupted(self, shared, number):
        if number == 15:
            raise KeyboardInterrupt
        return step(self, shared, number)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", interrupted)
        command(*train, "broken", fails=True)
    assert Checkpoint.load(project / "broken").step == 10
    assert "other seed" in command(*train, "broken", "--seed", 1, fails=True)
    command(*train, "broken")
    write_heads(project / "heads.parquet", videos=5, viewers=4, seconds=10, seed=1)
    assert "other data" in command(*train, "broken", fails=True)

    whole, broken, other = (Checkpoint.load(project / run) for run in ("whole", "broken", "other"))
    assert same_weights(whole, broken) and not same_weights(whole, other)
    assert len(whole.optimizers) == (2 if config is MUON else 1)
    losses = EventAccumulator("whole").Reload().Scalars("loss/validation")
    assert [point.step for point in losses] == [10, 20, 30] and losses[2].value < losses[0].value

    data, rng = (project / "whole/checkpoint.pt").read_bytes(), np.random.default_rng(0)
    for _ in range(40):
        (project / "damaged.pt").write_bytes(damaged(data, rng))
        try:
            assert same_weights(whole, Checkpoint.load(project / "damaged.pt"))
        except ForeviewError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize("config", [(), ("--config", RELEASED / "run.toml")], ids=["bare", "again"])
@pytest.mark.parametrize("name", ["checkpoint-1.pt", "checkpoint-2.pt"])
def test_a_released_checkpoint_resumes_from_where_it_stopped(project, command, name, config):
    (project / "run").mkdir()
    shutil.copy(RELEASED / name, project / "run/checkpoint.pt")
    before = Checkpoint.load(project / "run")
    command("train", "heads.parquet", *config, "--out", "run")
    after = Checkpoint.load(project / "run")
    assert (before.step, after.step, after.best_step) == (10, 20, 20)
    assert after.optimizers[0]["state"][0]["step"] == 20
    moved = max((after.weights[key] - weight).abs().max() for key, weight in before.weights.items())
    assert 0 < moved < 0.02


def test_a_released_model_is_fine_tuned_resumed_exported_and_served(project, command, start):
    (project / "short.toml").write_text(TINY.partition("[network]")[0])
    command("train", "heads.parquet", "--from", RELEASED / "model-2.onnx", "--config", "short.toml")
    tuned = Checkpoint.load(project / "runs/latest")
    command("train", "heads.parquet")
    assert tuned.best_step > 0 and same_weights(tuned, Checkpoint.load(project / "runs/latest"))
    command("export", "--name", "tuned")
    for path, name in ((RELEASED / "model-2.onnx", "realtime-"), ("model.onnx", "tuned-")):
        service = start(Service, "--model", path).ready()
        assert service.predict("a", second(3))["model"].startswith(name)


def test_motion_reaches_the_head_only_through_the_transformer_which_holds_most_weights():
    network = BaseModelFile.read(SHIPPED_MODEL).preset.build()
    inside, whole = (sum(w.numel() for w in n.parameters()) for n in (network.transformer, network))
    assert type(network).__name__ == "CMMST" and inside > whole / 2
    network.transformer.register_forward_hook(lambda _, __, tokens: tokens * 0)
    trajectory, *others = map(torch.as_tensor, network.contract.probe_inputs(2))
    trajectory[:, -1] = 0
    mixture, _ = network(trajectory, *others)
    assert torch.equal(mixture[0], mixture[1])


@pytest.mark.parametrize(
    ("change", "unread"),
    [
        ({}, []),
        ({"memory": False}, ["memory"]),
        ({"saliency": False}, ["content", "audience", "crowd"]),
        ({"transformer": False, "product": False}, []),
        ({"scales": "fine"}, []),
        ({"scales": "coarse", "cross_blocks": 2}, []),
    ],
)
def test_an_ablation_reads_all_inputs_but_those_that_it_drops(change, unread):
    network = Realtime(width=8, **change).build()
    inputs = [torch.tensor(a, requires_grad=True) for a in network.contract.probe_inputs(2)]
    network(*inputs)[0].sum().backward()
    names = network.contract.input_names
    assert [
        n for n, a in zip(names, inputs, strict=True) if not a.grad.nan_to_num().any()
    ] == unread


def test_a_run_that_stops_improving_stops_early(project, command):
    (project / "stuck.toml").write_text("learning_rate = 1e-30\npatience = 2\n" + TINY)
    output = command("train", "heads.parquet", "--config", "stuck.toml")
    assert Checkpoint.load(project / "runs/latest").step == 20 and "No step improved" in output


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("stepz = 1", "stepz: Unknown field"),
        ("steps = 0", "steps"),
        ("network = { width = 7, cube_instants = 2 }", "multiple of cube_instants"),
        ("steps =", "not valid TOML"),
        ('include = ["x"]', "leaves out"),
        ('exclude = ["v[01]", "heads/V2"]', "no video matches 'heads/V2'"),
    ],
)
def test_a_bad_config_names_its_fault(project, command, config, words):
    (project / "bad.toml").write_text(config)
    assert words in command("train", "heads.parquet", "--config", "bad.toml", fails=True)


def test_two_processes_train_under_torchrun(project):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
    ]
    train = ["-m", "foreview", "train", "heads.parquet", "--config", "tiny.toml", "--device", "cpu"]
    run = subprocess.run(
        [*torchrun, "--nproc-per-node", "2", *train], capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("step 30: validation loss") == 1
    assert Checkpoint.load(project / "runs/latest").best_step == 30


@pytest.mark.parametrize(
    "path", [SHIPPED_MODEL, *sorted(RELEASED.glob("*.onnx"))], ids=lambda p: p.stem
)
def test_a_model_file_reads_back_into_torch_and_a_changed_network_is_noticed(path):
    base, runner = BaseModelFile.read(path), Runner(path, "cpu")
    network = base.preset.build()
    network.load_state_dict(base.weights)
    check_parity(network, runner)
    network.head.mean.bias.data += 0.1
    with pytest.raises(ForeviewError, match="differs from torch"):
        check_parity(network, runner)


def test_one_wrong_direction_fails_the_export():
    base = BaseModelFile.read(SHIPPED_MODEL)
    network = base.preset.build()
    network.load_state_dict(base.weights)

    def one_wrong(*inputs):
        mixture, direction = network(*inputs)
        direction[0, 0, 0] += 5
        return mixture, direction

    with pytest.raises(ForeviewError, match="direction differs from torch"):
        check_parity(one_wrong, Runner(SHIPPED_MODEL, "cpu"))


@pytest.mark.parametrize("config", ["realtime", "paper-small"])
def test_a_network_makes_no_tensor_on_another_device(config):
    """On a GPU, one made on the CPU would stop training. Fake tensors check this without one."""
    network = read_config(config).network.build().to("meta")
    with FakeTensorMode(allow_non_fake_inputs=True):
        inputs = (torch.empty(a.shape, device="meta") for a in network.contract.blank_inputs(2))
        assert all(output.is_meta for output in network(*inputs))


def test_record_fine_tune_export_evaluate_and_serve(project, command, start, caplog):
    """The path of docs/training.md, on viewers who never stop turning, as no real ones do."""
    service = start(Service, "--record", "recorded", "--record-part", 1).ready()
    for viewer in range(8):
        for now in range(1, 13):
            sent = second(now, yaw=45 * viewer + 40 * now, speed=40)
            service.predict(viewer, sent, video="carousel", position=now)
    assert service.stop(signal.SIGTERM) == 0

    rows = [f"later,{t:.3f},{wrap(np.float64(40 * t + 7)):.2f},0" for t in np.arange(361) / 30]
    (project / "log.csv").write_text("\n".join(["viewer,t,yaw,pitch", *rows]))
    command("traces", "import", "log.csv", "--video", "other", "--out", "test.parquet")
    with caplog.at_level(logging.INFO):
        command("train", "recorded", "--from", "shipped", "--steps", 60, "--out", "runs/mine")
    assert "validating on 1 held-out viewers" in caplog.text
    command(
        "export", "runs/mine", "--out", "mine.onnx", "--name", "mine", "--score", "test.parquet"
    )
    assert "--force" in command("export", "runs/mine", "--out", "mine.onnx", fails=True)
    assert "must end in" in command("evaluate", "recorded", "--json", "test.parquet", fails=True)
    compared = ("--model", "shipped", "--model", "mine.onnx", "--audience", 0)
    assert "Difference" in command("evaluate", "test.parquet", *compared, "--json", "scores.json")
    scores = json.loads((project / "scores.json").read_text())["test"]
    shipped, mine = (scores[f"{name}.onnx, motion alone"] for name in ("realtime", "mine"))
    assert mine["degrees"][1] < 0.7 * shipped["degrees"][1]

    info = Runner(project / "mine.onnx", "cpu").info
    assert info.scores["test"]["motion alone"]["degrees"] == mine["degrees"]
    assert info.training["data"]["training"]["videos"] == ["recorded/carousel"]
    assert "wu2017/conan1" in info.training["data"]["inherited"]["videos"]
    lineage = BaseModelFile.read(project / "mine.onnx").lineage
    assert {"recorded/carousel", "wu2017/conan1"} <= set(lineage["videos"])
    service = start(Service).ready()
    command("models", "deploy", "mine.onnx", "--data", service.data)
    eventually(lambda: service.predict("a", poses(0))["model"].startswith("mine-"))


def test_an_experiment_trains_the_paper_preset_and_it_serves(project, command, start):
    (project / "plan.toml").write_text("""
        base = "paper-small"
        every = 2
        [experiments.a]
        title = "A trial"
        per_video = true
        runs.short = { include = ["*"], steps = 4, validation_samples = 16, network = { width = 4, cross_blocks = 2, fusion_blocks = 1 } }
    """)  # noqa: E501
    command("experiments", "heads.parquet", "--config", "plan.toml", "--out", "out")
    page = (project / "out/results.md").read_text()
    assert "| 4 (64) |" in page and "| heads (10 predictions) | short |" in page

    (model,) = project.glob("runs/experiments/*/model.onnx")
    service = start(Service, "--model", model).ready()
    reply = service.predict("a", second(0), kind="center", video="v", position=0)
    assert service.metric("foreview_model_info", preset="paper") == 1
    assert [sum(w["tiles"]) for w in reply["windows"]] == pytest.approx([1] * 5, abs=0.005)


def test_experiments_compare_each_run_with_the_first_and_train_it_once(project, command):
    (project / "plan.toml").write_text("""
        base = "tiny.toml"
        changes = { steps = 10 }
        [experiments.a]
        title = "Inputs"
        runs = { all = {}, same = { withheld = ["content"] }, alone = { withheld = ["audience"] } }
        [experiments.b]
        title = "Window"
        windows_s = [1, 3]
        runs.all = {}
    """)
    command("experiments", "heads.parquet", "--config", "plan.toml", "--out", "out")
    rows = [line.split(" | ") for line in (project / "out/results.md").read_text().splitlines()]
    (whole,), (same,), (alone,), (one, three) = (
        [row for row in rows if len(row) == width and row[1] == name]
        for width, name in ((5, "all"), (5, "same"), (5, "alone"), (6, "all"))
    )
    assert same[3] == "+0.00 (+0.00 to +0.00)" and alone[2:] != same[2:]
    assert one[3] == whole[2] and float(three[3]) < float(one[3])
    assert len(list(project.glob("runs/experiments/*"))) == 1


def test_the_full_paper_preset_has_the_published_sizes():
    network = read_config("paper").network.build()
    trajectory, *maps = map(torch.as_tensor, network.contract.probe_inputs(1))
    with torch.no_grad():
        assert network.maps.head(trajectory).shape == (1, 30, 144, 256)
        assert network.maps.saliency(maps[0]).shape == (1, 60, 144, 256)
        assert network.embed_trajectory(network.maps.head(trajectory)).shape == (1, 3 * 18 * 32, 72)
        tiles = network(trajectory, *maps)[0][:, :, 0]
    assert tiles.shape == (1, 30, 144) and torch.allclose(tiles.sum(-1), torch.ones(1))
