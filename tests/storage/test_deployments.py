"""Trying and replacing the model, on running replicas."""

import onnx
import pytest

from model import SHIPPED_MODEL
from model.runner import Runner
from service.inference import models
from service.storage.database import MODELS
from service.storage.deployments import model_row
from tests.heads import poses, second
from tests.servers import Service, eventually, storage_flag
from tests.service.test_faults import load

ADMIN = {"authorization": "Bearer " + "k" * 16}
SESSIONS = [f"viewer-{number}" for number in range(200)]


@pytest.fixture
def new(tmp_path):
    """The shipped model, under the name `next`."""
    graph = onnx.load(SHIPPED_MODEL)
    about = graph.metadata_props[0]
    about.value = about.value.replace('"name":"realtime"', '"name":"next"')
    onnx.save(graph, tmp_path / "next.onnx")
    return tmp_path / "next.onnx"


@pytest.fixture
def replicas(start, storage):
    return [
        each.ready()
        for each in [start(Service, "--admin-key", "k" * 16, data=storage) for _ in "12"]
    ]


def test_a_model_is_rolled_out_and_back_under_load_and_a_bad_one_is_refused(
    replicas, command, tmp_path, new, storage, database
):
    (one, two), data = replicas, storage_flag(storage)
    (bad := tmp_path / "bad.onnx").write_bytes(new.read_bytes()[:-500])

    def serving(name):
        return all(each.predict("a", poses(0))["model"].startswith(name) for each in (one, two))

    with load(one) as statuses:
        assert "none to go back to" in command("models", "rollback", *data, fails=True)
        assert one.http.put("/admin/model", content=new.read_bytes(), headers=ADMIN).is_success
        eventually(lambda: serving("next-"))
        assert "bad.onnx is not an ONNX model" in command(
            "models", "deploy", bad, *data, fails=True
        )
        assert two.http.put("/admin/model", content=b"rubbish", headers=ADMIN).status_code == 422
        command("models", "rollback", *data)
        eventually(lambda: serving("realtime-"))
        with database.transaction(write=True) as link:  # behind the commands' back
            assert [row.role for row in link.execute(MODELS.select())] == ["previous"]
            link.execute(MODELS.insert(), model_row("current", bad.read_bytes()))
        eventually(lambda: one.metric("foreview_task_failures_total", task="model"))
        assert serving("realtime-") and "does not load" in command("models", "status", *data)
    assert statuses.keys() == {200} and one.metric("foreview_model_info") == 1


def test_a_candidate_keeps_its_sessions_on_every_replica_until_its_trial_ends(
    replicas, command, new, storage
):
    (one, two), data = replicas, storage_flag(storage)

    def agreed(least, most):
        """The sessions that the candidate answers, once both replicas give it so many."""
        first, second = (
            {s for s in SESSIONS if each.predict(s, poses(0))["model"].startswith("next-")}
            for each in replicas
        )
        return first == second and least <= len(first) <= most and [first]

    with load(one) as statuses:
        assert "no candidate" in command("models", "promote", *data, fails=True)
        assert "nothing to try" in command(
            "models", "deploy", "shipped", "--part", 1, *data, fails=True
        )
        assert "for 10% of sessions" in command("models", "deploy", new, "--part", 0.1, *data)
        (few,) = eventually(lambda: agreed(8, 35))
        mistyped = two.http.put("/admin/model?prat=0.5", content=new.read_bytes(), headers=ADMIN)
        assert (mistyped.status_code, mistyped.json()["error"]["field"]) == (422, "prat")
        raised = two.http.put("/admin/model?part=0.5", content=new.read_bytes(), headers=ADMIN)
        assert raised.json() == one.http.get("/admin/model", headers=ADMIN).json()
        assert raised.json()["part"] == 0.5 and raised.json()["candidate"].startswith("next-")
        (half,) = eventually(lambda: agreed(75, 125))
        assert few < half and one.metric("foreview_model_info", role="candidate") == 1

        clock = iter(range(10_000))
        eventually(
            lambda: (
                two.predict(min(few), second(next(clock), speed=20))
                and two.metric("foreview_live_error_degrees_count", role="candidate")
            )
        )
        assert two.metric("foreview_request_seconds_count", role="candidate") > len(half)

        assert "On trial" not in command("models", "rollback", *data)
        eventually(lambda: agreed(0, 0))
        command("models", "deploy", new, "--part", 0.1, *data)
        assert one.http.post("/admin/model/promote", headers=ADMIN).json()["candidate"] is None
        eventually(lambda: agreed(200, 200))
    assert [line[:13] for line in command("models", "status", *data).splitlines()] == [
        "Deployed next",
        "Previous real",
    ]
    assert statuses.keys() == {200} and one.metric("foreview_model_info") == 1


def test_a_mistyped_folder_or_part_changes_nothing(command, tmp_path, new):
    for arguments in (["deploy", new], ["status"], ["promote"], ["rollback"]):
        assert "does not exist" in command(
            "models", *arguments, "--data", tmp_path / "x", fails=True
        )
    for part in ("0", "5", "nan"):
        assert "--part" in command("models", "deploy", new, "--part", part, fails=True)
    assert list(tmp_path.iterdir()) == [new]


@pytest.mark.parametrize(
    ("seconds", "batch"),
    [
        (lambda size: 1e-4 * size**0.5, 128),
        (lambda size: 0.004 * size, 4),
        (lambda size: 0.008 if size <= 8 else 0.012 if size <= 32 else 0.04, 32),
    ],
    ids=["quick", "slow on a CPU", "slow and padded on a GPU"],
)
def test_batches_are_sized_by_timing_each_size(monkeypatch, seconds, batch):
    monkeypatch.setattr(models, "_time", lambda _, size: seconds(size))
    assert models.ServingModel(Runner(device="cpu")).max_batch == batch
