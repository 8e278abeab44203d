from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

HEADER = "video,viewer,t,yaw,pitch\n"
ROWS = "reef,007,0.5,40.5,-10.25\nreef,007,0.6,-42.5,11.5\n"
LOG = HEADER + ROWS
SAVED_AS = {
    "plain": LOG,
    "bom": "\ufeff" + LOG,
    "crlf": LOG.replace("\n", "\r\n"),
    "cr": LOG.replace("\n", "\r"),
    "tabs": LOG.replace(",", "\t"),
    "aligned": "# " + LOG.replace(",", "   "),
    "padded": LOG.replace(",", " , "),
    "decimal commas": LOG.replace(",", ";").replace(".", ","),
    "quoted decimal commas": HEADER
    + 'reef,007,"0,5","40,5","-10,25"\nreef,007,"0,6","-42,5","11,5"',
    "titles": 'sep=,\nViewer yaw pitch and time in the video\n"Exported, today\n\n' + LOG,
    "blank rows": LOG.replace("\n", "\n\n  \n,,,,\n,,\n"),
    "spare delimiter in rows": HEADER + ROWS.replace("\n", ",\n"),
    "spare delimiter in header": HEADER.replace("\n", ",\n") + ROWS,
    "joined files": LOG.replace("25\n", "25\n" + HEADER),
    "minus sign": LOG.replace("-", "−"),
    "spellings": "Video ID,userId,Playback Time (s),HeadYaw [°],latitude_deg\n" + ROWS,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_however_it_was_saved(form, write, imported):
    poses = imported(write(SAVED_AS[form]))
    assert (poses.video, poses.viewer, poses.t) == (["reef"] * 2, ["007"] * 2, [0.5, 0.6])
    assert (poses.yaw, poses.pitch) == ([40.5, -42.5], [-10.25, 11.5])


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("reef,007,0.7,n/a,3", "yaw is 'n/a'"),
        ("reef,007,NaN,3,3", "t is 'NaN'"),
        ("reef,007,0.7,3,", "pitch is ''"),
        ("reef,007,0.7,3,120", "pitch is '120', which is past the pole"),
        ("Total,,1.1,-2,1.25", "viewer is ''"),
        ("reef,007,0.7", "'reef,007,0.7' does not have the table's 5 cells"),
    ],
)
def test_a_bad_row_is_named_by_its_line_or_counted(row, complaint, write, imported, refused):
    path = write(f"Title\n\n{LOG}\n \n{row}\n")
    assert f"line 8: {complaint}" in refused(path)
    poses = imported(path, "--skip-bad-rows")
    assert poses.t == [0.5, 0.6]
    assert f"Left out bad rows: 1 (first: {path}, line 8)" in poses.output


def test_an_open_quote_swallows_no_rows(write, refused):
    path = write('t,yaw,pitch,note\n0,40,10,\n0.1,40,10,"oops\n0.2,40,10,\n')
    assert "line 3: a quote is not closed" in refused(path, "--video", "v", "--skip-bad-rows")


def test_thousands_or_decimals(write, imported, refused):
    path = write("video;time_ms;yaw;pitch\nv;1,000;40;10\nv;1,040;41;10\n")
    assert "line 2: time_ms is '1,000', where ',' may mark thousands" in refused(path)
    assert imported(path, "--decimal", "point").t == [1, 1.04]
    assert imported(path, "--decimal", "comma").t == pytest.approx([0.001, 0.00104])


def test_another_encoding_must_be_named(write, imported, refused):
    path = write(LOG.replace("007", "Zoë"), encoding="utf-16")
    assert "--encoding" in refused(path)
    assert imported(path, "--encoding", "utf-16").viewer == ["Zoë"] * 2


def test_no_header(write, imported, refused):
    path = write(ROWS)
    assert "--header" in refused(path)
    assert imported(path, "--header", HEADER.strip()).yaw == [40.5, -42.5]


@pytest.mark.parametrize(
    ("text", "name", "complaint"),
    [("", "a.csv", "is empty"), (HEADER, "a.csv", "no rows"), (LOG, "a.parquet", "not a readable")],
)
def test_nothing_to_read(text, name, complaint, write, refused):
    assert complaint in refused(write(text, name))


@pytest.mark.parametrize(
    "times",
    [
        [Decimal("2.00"), Decimal("2.25")],
        [timedelta(seconds=2), timedelta(seconds=2.25)],
        [datetime(2024, 5, 1, 12, 0, 2), datetime(2024, 5, 1, 12, 0, 2, 250_000)],
        ["2024-05-01T12:00:02Z", "2024-05-01T12:00:02.25Z"],
    ],
)
def test_parquet_types(times, tmp_path, imported):
    columns = {"clip": ["v", "v"], "user": [7, 7], "time": times, "yaw": [40, 41], "pitch": [9, 8]}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    poses = imported(tmp_path / "log.parquet", "--time-origin", "first")
    assert (poses.viewer, poses.yaw) == (["7", "7"], [40, 41])
    assert poses.t == pytest.approx([0, 0.25], abs=1e-5)
