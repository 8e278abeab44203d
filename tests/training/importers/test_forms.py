"""One head's path, in the forms that loggers write it."""

import gzip
import json
import re
import shlex
from itertools import permutations, product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from foreview import main
from model.sphere import angles_quaternion, basis, turn_right, unit_vectors
from training.data.importers.table import database

T = np.arange(200) / 20
YAW, PITCH = 100 * np.sin(0.6 * T), 20 * np.sin(0.9 * T)
XYZW = angles_quaternion(YAW, PITCH)
FORWARD = unit_vectors(YAW, PITCH)
RECORDS = [{"t": t, "yaw": yaw, "pitch": p} for t, yaw, p in zip(T, YAW, PITCH, strict=True)]
EVERY_AXES = [
    ",".join(map("".join, zip(signs, letters, strict=True)))
    for letters, signs in product(permutations("xyz"), product("+-", repeat=3))
]


def table(header, *columns, separator=","):
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows]) + "\n"


def lines(records):
    return "\n".join(map(json.dumps, records))


def tuples(values, form="{:.5f}"):
    return [f"({', '.join(map(form.format, row))})" for row in values.tolist()]


def in_axes(axes):
    """The quaternions from first principles: a turn about up, after a nod about right."""
    right, up, forward = basis(axes)
    turn, nod = np.radians(YAW[:, None]) / 2, np.radians(PITCH[:, None]) / 2
    a, b = np.cross(forward, right) * np.sin(turn), np.cross(forward, up) * np.sin(nod)
    vector = a * np.cos(nod) + b * np.cos(turn) + np.cross(a, b)
    return np.hstack([vector, np.cos(turn) * np.cos(nod)])


def assert_path(poses):
    assert poses.t == pytest.approx(T, abs=1e-4)
    assert poses.yaw == pytest.approx(YAW, abs=0.01)
    assert poses.pitch == pytest.approx(PITCH, abs=0.01)


def offer(message):
    """The first options that a message offers, as a shell would pass them."""
    value = r"""(?:"(?:\\.|[^"])*"|'.*?'|\S+)"""
    options = re.search(rf"(?:Pass|as in|with) ((?:--\S+ {value} ?)+)", message)[1]
    return shlex.split(options.rstrip(" ,."))


def times(form):
    return table("timestamp,yaw,pitch", [form.format(t) for t in T], YAW, PITCH)


HEADS = [dict(zip("xyzw", q, strict=True)) for q in XYZW]
READ = {
    "json": json.dumps(RECORDS, indent=1),
    "json lines": lines(RECORDS),
    "a document": json.dumps({"app": {"version": 3}, "events": [{"e": 1}], "samples": RECORDS}),
    "a list for each field": json.dumps({"t": [*T], "yaw": [*YAW], "pitch": [*PITCH]}),
    "batches": lines({"n": n, "poses": RECORDS[n : n + 50]} for n in range(0, 200, 50)),
    "nested": lines(
        {"t": t, "data": {"position": {"x": 0, "y": 1, "z": 0}, "orientation": head}}
        for t, head in zip(T, HEADS, strict=True)
    ),
    "lists": lines(
        {"t": t, "rotation": [*q], "joints": [0] * 25} for t, q in zip(T, XYZW, strict=True)
    ),
    "unity tuples": table(
        "time;position;rotation", T, tuples(0 * FORWARD), tuples(in_axes("unity")), separator=";"
    ),
    "unity tuples among commas": table("time,rotation", T, tuples(in_axes("unity"))),
    "python tuples": table("time\trotation", T, tuples(XYZW, "{}"), separator="\t"),
    "angles beside a tuple": table("t,yaw,pitch,rot", T, YAW, PITCH, ['"[0, 0, 0, 1]"'] * 200),
    "directions": table("t,x,y,z,dirX,dirY,dirZ", T, T, T, T, *(FORWARD * [500, 500, -500]).T),
    "h:m:s": times("00:00:{:06.3f}"),
    "m:s": times("0:{:06.3f}"),
    "dates with an offset": times("2026-03-01T10:00:{:06.3f}+01:00"),
}
ASKED = {
    "z up": (table("t,x,y,z,w", T, *in_axes("x,z,y").T), "on its side or upside down"),
    "unreal": (table("t,x,y,z,w", T, *in_axes("unreal").T), "on its side or upside down"),
    "w first": (
        lines({"t": t, "q": [q[3], *q[:3]]} for t, q in zip(T, XYZW, strict=True)),
        "on its side or upside down",
    ),
    "unity directions": (table("t,forward.x,forward.y,forward.z", T, *FORWARD.T), "backward"),
    "z up directions": (table("t,x,y,z", T, *FORWARD[:, [0, 2, 1]].T), "faces up"),
    "0 to 1": (table("t,u,v", T, YAW / 360 + 0.5, 0.5 - PITCH / 180), "from 0 to 1"),
    "devices": (
        table(
            "t,Tracked Device,qx,qy,qz,qw",
            T.repeat(3),
            ["Left", "HMD", "Right"] * 200,
            *np.stack([XYZW * 0 + 0.5, XYZW, turn_right(XYZW, 9)], axis=1).reshape(-1, 4).T,
        ),
        "two different poses at one time",
    ),
    "times of day": (times("14:30:{:06.3f}"), "looks like a clock"),
    "midnight": (
        table(
            "time,yaw,pitch",
            [f"23:59:{t + 55:.2f}" if t < 5 else f"00:00:{t - 5:05.2f}" for t in T],
            YAW,
            PITCH,
        ),
        "looks like a clock",
    ),
    "milliseconds": (table("ts,yaw,pitch", (T * 1000).round(), YAW, PITCH), "no known unit"),
    "frames": (table("frame,yaw,pitch", range(200), YAW, PITCH), "Pass --fps RATE"),
    "short rows": (table("t,yaw,pitch,a,b", T, YAW, PITCH, T), "200 rows are too short"),
    "long rows": (table("t,yaw,pitch", T, YAW, PITCH, T, T), "200 rows are too long"),
    "spaces in names": (
        table(
            "time, raw yaw, raw pitch, cal. yaw, cal. pitch", T, T, T, YAW, PITCH, separator=", "
        ),
        "its 5 columns",
    ),
}


@pytest.mark.parametrize("form", READ)
def test_a_form_that_needs_no_option(form, write, imported):
    assert_path(imported(write(READ[form], "log [1].txt"), "--video", "v"))


@pytest.mark.parametrize("form", ASKED)
def test_the_first_option_offered_reads_the_log(form, write, imported, refused):
    text, cause = ASKED[form]
    message = refused(path := write(text), "--video", "v")
    assert cause in message
    assert_path(imported(path, "--video", "v", *offer(message.replace("RATE", "20"))))


def test_all_axes(write, imported):
    for axes in EVERY_AXES[::5]:
        for header, values in {"x,y,z,w": in_axes(axes), "x,y,z": FORWARD @ basis(axes)}.items():
            path = write(table(f"t,{header}", T, *values.T))
            assert_path(imported(path, "--video", "v", "--axes", axes))


def test_axes_must_be_three_different_ones(write, refused):
    assert "right, up and forward" in refused(write(READ["json"]), "--axes", "x,x,z")


def test_skipping_is_not_offered_where_no_row_would_be_left(write, refused):
    path = write(table("t;rotation", T, tuples(FORWARD * 90), separator=";"))
    assert "length is not 1. Correct it, or pass another --column" in refused(path, "--video", "v")


def test_a_viewer_may_lie_down(write, imported, refused):
    lying = np.tile([0, 0, 0.5**0.5, 0.5**0.5], (200, 1))
    path = write(table("t,x,y,z,w", T, *lying.T))
    assert "--allow-tilt" in refused(path, "--video", "v")
    assert imported(path, "--video", "v", "--allow-tilt").xyzw == pytest.approx(lying)


def test_a_folder_of_gzipped_logs(write, imported, refused):
    path = write("", "ann.jsonl.gz")
    path.write_bytes(gzip.compress(READ["json lines"].encode()))
    assert_path(poses := imported(path.parent, "--video", "v"))
    assert poses.viewer[0] == "ann"
    path.write_bytes(path.read_bytes()[:-20])
    assert "not a readable table" in refused(path, "--video", "v")


def test_a_line_of_json_that_was_cut_off(write, imported, refused):
    path = write(READ["json lines"] + '\n{"t": 10, "ya')
    assert "--skip-bad-rows" in refused(path, "--video", "v")
    assert_path(imported(path, "--video", "v", "--skip-bad-rows"))


def test_records_listed_under_each_viewer(write, imported, refused):
    path = write(json.dumps({"ann": RECORDS, "bob": RECORDS[:50]}))
    assert "--column viewer=NAME" in refused(path, "--video", "v")
    poses = imported(path, "--video", "v", "--column", "viewer=list")
    assert poses.viewer == ["ann"] * 200 + ["bob"] * 50


def test_lists_beside_a_pose_stay_out_of_it(tmp_path, imported):
    tags = pa.array([[("a", 1)]] * 200, pa.map_(pa.string(), pa.int8()))
    columns = {"t": T, "yaw": YAW, "pitch": PITCH, "matrix": [[0.0] * 16] * 200, "tags": tags}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    assert_path(imported(tmp_path / "log.parquet", "--video", "v"))


def test_the_filter_compares_numbers_and_comes_before_the_checks(write, imported, refused):
    path = write(table("t,yaw,pitch,score", T, YAW, PITCH, [10] * 200) + "pause,,,9\nend\n")
    other = write("t,yaw,pitch,score\n0,0,0,1\n", "other.csv")
    assert_path(poses := imported(path, other, "--video", "v", "--where", "score > 9.5"))
    assert "rows that fail --where: 3" in poses.output
    assert "no usable rows" in refused(path, "--video", "v", "--where", "score > 10")
    assert "--where takes SQL on t, yaw" in refused(path, "--video", "v", "--where", "score=high")


def test_no_extension_is_downloaded():
    query = "FROM duckdb_settings() SELECT value WHERE name LIKE 'auto%_known_extensions'"
    assert database().sql(query).fetchall() == [("false",), ("false",)]


def test_clocks_that_start_minutes_apart(write, imported, refused):
    def log(name):
        t = np.concatenate([T + 42, T + 129])
        return write(
            table(f"user,{name},yaw,pitch", "a" * 200 + "b" * 200, t, [*YAW] * 2, [*PITCH] * 2)
        )

    assert "start at 42 s to 129 s" in (message := refused(log("timestamp"), "--video", "v"))
    assert imported(log("timestamp"), "--video", "v", *offer(message)).t[::200] == [0, 0]
    assert imported(log("time"), "--video", "v", "--time-origin", "zero").t[::200] == [42, 129]
    assert imported(log("media_time"), "--video", "v").t[::200] == [42, 129]


def test_rows_only_on_movement(write, imported, refused, out):
    t = T + T // 1 * 12
    path = write(table("t,yaw,pitch", t, YAW, PITCH))
    held = imported(path, "--video", "v", *offer(refused(path, "--video", "v")))
    assert np.diff(held.t).max() < 0.2
    assert held.yaw == pytest.approx(YAW[np.searchsorted(t, held.t, "right") - 1], abs=0.01)

    command = ["evaluate", str(out), "--audience", "0", "--data", str(out.parent)]
    imported(path, "--video", "v", "--gaps", "split")
    output = CliRunner().invoke(main, command).output
    assert "nothing to score. Left out viewings: 1 ('log' in 'out/v')" in output
    assert "--gaps hold" in output
    ann = write(json.dumps([*RECORDS, RECORDS[-1] | {"t": 20}]), "ann.json")
    imported(path, ann, "--video", "v", "--gaps", "split")
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0
    assert "Left out viewings: 1 ('log' in 'out/v')" in result.output
    assert "Left out parts of viewings: 1 ('ann' in 'out/v')" in result.output
