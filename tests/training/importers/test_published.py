import math

import pytest

from model.formats.trace import read_videos

SIN, COS = math.sin(math.radians(15)), math.cos(math.radians(15))
WU_HEADER = "Timestamp,PlaybackTime," + ",".join(f"UnitQuaternion.{part}" for part in "xyzw")
INI = "[Config]\ntextureConfig=Video1\n[Video1]\nstartOffsetInSecond=40\n"


def wu_log(*rows):
    return WU_HEADER + "".join(f"\n2020-01-01 00:00:00.000,{row}" for row in rows)


def corbillon_log(write, text):
    write(INI, "results/uid-9/test0/Venise-s-abc.ini")
    return write(text, "results/uid-9/test0/Venise-s-abc/Venise-s-abc_0.txt")


def top_of_head(xyzw):
    x, y, z, w = xyzw
    return [2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)]


def test_wu(write, imported, out):
    rows = ["25.1,0,0,0,1", f"0,0,{SIN},0,{COS}", f"0.2,{-SIN},0,0,{COS}", f"0.4,0,0,{SIN},{COS}"]
    path = write(wu_log(*rows), "Experiment_1/3/video_6.csv")
    write("No,Name\n1,Conan", "Experiment_1/videoMeta.csv")
    poses = imported(path.parents[2])
    assert (poses.viewer[0], poses.t) == ("u03", [0, 0.2, 0.4])
    assert (poses.yaw, poses.pitch) == ([120, 90, 90], [0, 30, 0])
    # Facing +X with the head tilted 30° to its left, which is the frame's centre.
    assert top_of_head(poses.xyzw[2]) == pytest.approx([0, 0.866, -0.5], abs=1e-3)
    assert "before the video started: 1" in poses.output
    assert [video.key for video in read_videos([out])] == ["wu2017/cooking"]


def test_wu_elsewhere(write, imported, refused):
    text = wu_log("0,0,0,0,1").upper()
    assert imported(write(text, "Experiment_2/3/video_6.csv")).video == ["experiment2-6"]
    assert "--axes unity --yaw-offset 90" in refused(write(text, "video_6.csv"))


def test_corbillon(write, imported, out):
    # A placeholder; tilted up; tilted up after half a turn; rolled after half a turn.
    rows = [
        "0 0 1 0 0 0",
        f"0 5 {COS} 0 {SIN} 0",
        f"0 10 0 {-SIN} 0 {COS}",
        f"0 15 0 0 {SIN} {COS}",
    ]
    path = corbillon_log(write, "\n".join(rows))
    write("junk", "results/uid-9/test0/Venise-s-abc/._Venise-s-abc_0.txt")
    poses = imported(path.parents[3])
    assert (poses.viewer[0], poses.t) == ("uid-9", [40.2, 40.4, 40.6])
    assert ([abs(yaw) for yaw in poses.yaw], poses.pitch) == ([180, 0, 0], [30, 30, 0])
    assert top_of_head(poses.xyzw[2]) == pytest.approx([-0.5, 0.866, 0], abs=1e-3)
    assert [video.key for video in read_videos([out])] == ["corbillon2017/venise"]


def test_a_published_set_keeps_its_name_when_it_is_imported_again(write, imported, out):
    imported(write(wu_log("0,0,0,0,1", "0.1,0,0,0,1"), "Experiment_1/3/video_7.csv"))
    imported(out.rename(out.with_name("renamed.parquet")))
    assert [video.key for video in read_videos([out])] == ["wu2017/football"]


def test_corbillon_needs_its_start(write, refused):
    path = corbillon_log(write, f"0 5 {COS} 0 {SIN} 0")
    (path.parents[1] / "Venise-s-abc.ini").unlink()
    assert "should give startOffsetInSecond" in refused(path)


def test_a_published_set_keeps_its_name_and_conventions(write, refused):
    wu = write(wu_log("0,0,0,0,1"), "Experiment_1/3/video_6.csv")
    assert "takes no --set" in refused(wu, "--set", "mine")
    assert "takes no --yaw-offset" in refused(wu, "--yaw-offset", 0)
    assert "different sets" in refused(wu, write("t,yaw,pitch\n0,40,10"))
