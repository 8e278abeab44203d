import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from foreview import main
from model.formats.trace import read_videos, write_traces
from model.sphere import angles_quaternion


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("video,t,yaw,pitch\nreef,0,40,10\nreef,0.1,41,10\n")


def traces(command):
    return CliRunner().invoke(main, ["traces", *command.split()], catch_exceptions=False)


def stare(video, yaw_deg, pitch_deg):
    xyzw = angles_quaternion(np.full(61, yaw_deg), np.full(61, pitch_deg))
    write_traces(Path("set.parquet"), [video] * 61, ["ann"] * 61, np.arange(61) / 10, xyzw)


def test_an_output_is_replaced_only_on_request_and_an_input_never():
    assert traces("import log.csv --out a.parquet").exit_code == 0
    assert "--force" in traces("import log.csv --out a.parquet --set lab").output
    assert read_videos([Path("a.parquet")])[0].key == "a/reef"
    assert traces("import log.csv --out a.parquet --set lab --force").exit_code == 0
    assert "among the files to read" in traces("import . --out a.parquet --force").output
    assert "must end in .parquet" in traces("import log.csv --out log.csv --force").output
    assert "must end in .png" in traces("show a.parquet --out a.parquet --force").output
    assert read_videos([Path("a.parquet")])[0].key == "lab/reef"


def test_show_draws_a_look_where_it_was():
    def spot(yaw_deg, pitch_deg):
        stare("reef", yaw_deg, pitch_deg)
        assert traces("show set.parquet --force").exit_code == 0
        with Image.open("traces.png") as image:
            frame = np.asarray(image.convert("RGB"))[:, : image.width // 2].astype(int)
        # The colour map ends in pale yellow, and nothing else is that colour.
        return np.argwhere(np.abs(frame - [252, 253, 191]).sum(-1) < 9).mean(0)

    down, right = spot(92, 47) - spot(2, 2)
    assert right > 50
    assert down == pytest.approx(-right / 2, abs=2)


def test_show_summarises_and_takes_any_name_as_plain_text():
    stare(r"$\oops_$海", 40, -12)
    row = traces("show set.parquet").output.splitlines()[1]
    assert row.split() == [r"set/$\oops_$海", "1", "61", "0.0", "6.0", "10.0", "-12.0°"]
    assert Path("traces.png").exists()
    assert "exists" in traces("show set.parquet").output
    assert "no video matches 'x'" in traces("show set.parquet --video x --force").output


def test_import_needs_only_the_base_install():
    script = (
        "import sys; sys.modules.update(matplotlib=None, torch=None, scipy=None)\n"
        "from training.cli.traces import traces\n"
        "assert 'pyarrow' not in sys.modules\n"
        "traces('import log.csv --out a.parquet'.split())"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert read_videos([Path("a.parquet")])[0].traces[0].t.tolist() == [0, 0.1]
