import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from model import SHIPPED_MODEL
from model.formats.cube import Cube
from model.runner import Runner
from service.storage.cubes import Cubes


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Evaluates, and returns what was printed and the report."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        output = command(
            "evaluate", *arguments, "--json", "scores.json", "--force", "--device", "cpu"
        )
        return output, json.loads((tmp_path / "scores.json").read_text())

    return run


def test_the_default_needs_no_training_extra(trace_file, crowd):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'statsmodels', 'sklearn']))"
        "; import foreview; foreview.main()"
    )
    arguments = [sys.executable, "-c", script, "evaluate", trace_file(crowd())]
    rows = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [row.split(" | ")[1] for row in rows[2:]] == ["still", "motion alone", "with audience"]
    assert rows[2].startswith("| lab (54 predictions) |")


def test_every_table(run, trace_file, crowd):
    file = trace_file(crowd(seconds=24))
    output, report = run(file, "--far", "--details", "--per-video", "--audience", 3, "--baselines")
    assert list(report["lab"]) == [
        "still", "damped velocity", "PARIMA", "Cluster", "with audience of 3",
    ]  # fmt: skip
    model = report["lab"]["with audience of 3"]
    assert [sum(b["tiles"] for b in bins) for bins in model["reliability"]["calibration"]] == [
        6 * 19 * 144
    ] * 5
    assert (model["far_predictions"], len(model["far_calibration"])) == (18, 2)
    assert model["videos"]["film"]["correlation"] > 0.9
    for words in ("QoE", "Log likelihood", "at 10, 20 s", "lab/film", "Note on PARIMA (lab)"):
        assert words in output


def test_scores_and_details_are_the_same_with_and_without_a_report(command, run, trace_file, crowd):
    file = trace_file(crowd())
    output, _ = run(file, "--details")
    assert command("evaluate", file, "--details", "--device", "cpu") == output
    assert output.startswith(command("evaluate", file, "--device", "cpu"))


def test_a_model_is_no_different_from_its_copy(run, trace_file, crowd):
    copy = shutil.copy(SHIPPED_MODEL, "copy.onnx")
    output, report = run(trace_file(crowd()), "--model", SHIPPED_MODEL, "--model", copy)
    versus = report["lab"]["copy.onnx, motion alone"]["versus"]
    assert versus["realtime.onnx, motion alone"]["intervals"]["accuracy"] == [0, 0]
    assert output.count("| +0.000 (+0.000 to +0.000) | +0.000") == 2


def test_cubes_add_rows_with_content(opened, run, trace_file, crowd, tmp_path):
    maps = np.random.default_rng(0).exponential(size=(15, 9, 16))
    Cubes(opened(tmp_path / "data")).write(Cube.of("film", maps, "noise"))
    files = trace_file(crowd(), crowd("bare")), trace_file(crowd("bare", set_name="other"))
    output, report = run(*files, "--audience", 0)
    _, alone, content = report["lab"].values()
    assert list(report["other"]) == ["still", "motion alone"]
    assert alone["videos"]["bare"] == content["videos"]["bare"]
    assert alone["videos"]["film"] != content["videos"]["film"]
    assert "no content cube for 1 of the 2 videos scored: bare" in output


def test_a_note_says_what_the_model_was_trained_on(run, trace_file, crowd):
    set_name, name = Runner(device="cpu").info.training["data"]["training"]["videos"][0].split("/")
    output, _ = run(trace_file(crowd(name, set_name=set_name), crowd(set_name=set_name)), "--whole")
    assert output.count(f"training data held 1 of the 2 videos scored: {name}.") == 1


def test_a_mistyped_data_folder_is_named(run, trace_file, crowd, tmp_path):
    output, _ = run(trace_file(crowd()), "--data", tmp_path / "dta")
    assert "dta does not exist, so it is taken to be empty" in output


def test_published_sets_are_scored_on_their_test_clips(run, trace_file, crowd):
    file = trace_file(*(crowd(name, 1, 45, "wu2017") for name in ("rhinos", "skiing")))

    def predictions(*options):
        videos = run(file, *options)[1]["wu2017"]["still"]["videos"]
        return {name: scores["predictions"] for name, scores in videos.items()}

    assert predictions() == predictions("--video", "wu2017/*") == {"rhinos": 5}
    assert predictions("--video", "skiing", "--whole") == {"skiing": 40}


@pytest.mark.parametrize(
    ("set_name", "seconds", "options", "message"),
    [
        ("lab", 5, [], "nothing to score"),
        ("lab", 9, ["--video", "flim"], "no video matches 'flim'"),
        ("wu2017", 9, [], "add --whole"),
        ("wu2017", 9, ["--video", "film"], "'film' has no test clip"),
    ],
)
def test_an_empty_choice_says_why(command, trace_file, crowd, set_name, seconds, options, message):
    file = trace_file(crowd(seconds=seconds, set_name=set_name))
    assert message in command("evaluate", file, *options, fails=True)
