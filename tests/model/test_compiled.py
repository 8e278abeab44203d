import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import model

PROGRAM = """
from model.compiled import compiled
from model.sphere import wrap

@compiled
def turned(yaw):
    return wrap(yaw)

print(turned(200.0), len(turned.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path):
    """Runs the program on a copy of the package. It prints its result, and 1 if it was cached."""
    ignored = shutil.ignore_patterns("__pycache__", "*.onnx")
    shutil.copytree(Path(model.__file__).parent, tmp_path / "model", ignore=ignored)
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, tmp_path / "program.py"]
    return lambda **env: subprocess.check_output(command, env=os.environ | env, text=True).split()


def test_compiled_code_is_kept_until_a_function_that_it_calls_changes(run, tmp_path):
    assert (run(), run()) == (["-160.0", "0"], ["-160.0", "1"])
    sphere = tmp_path / "model" / "sphere.py"
    sphere.write_text(sphere.read_text().replace("return wrapped", "return -wrapped"))
    assert run() == ["160.0", "0"]


def test_it_runs_where_no_folder_can_be_written(run):
    only = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    assert run(NUMBA_CACHE_DIR=f"{os.devnull}/cache", **only) == ["-160.0", "0"]
