from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from foreview import main
from model.sphere import quaternion_angles


@pytest.fixture
def write(tmp_path):
    def write(text, name="log.csv", encoding="utf-8"):
        path = tmp_path / "logs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.parquet"


def _invoke(out, arguments):
    out.unlink(missing_ok=True)
    command = ["traces", "import", *map(str, arguments), "--out", str(out)]
    return CliRunner().invoke(main, command, catch_exceptions=False)


@pytest.fixture
def imported(out):
    """The columns that an import wrote, with yaw, pitch and what it printed."""

    def imported(*arguments):
        result = _invoke(out, arguments)
        assert result.exit_code == 0, result.output
        columns = pq.read_table(out).to_pydict()
        xyzw = np.array([columns[part] for part in "xyzw"]).T
        yaw, pitch = (angles.round(3).tolist() for angles in quaternion_angles(*xyzw.T))
        return SimpleNamespace(**columns, xyzw=xyzw, yaw=yaw, pitch=pitch, output=result.output)

    return imported


@pytest.fixture
def refused(out):
    """The message of an import that stopped and wrote nothing."""

    def refused(*arguments):
        result = _invoke(out, arguments)
        assert result.exit_code != 0
        assert not out.exists()
        return result.output

    return refused
