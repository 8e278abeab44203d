import math

import pytest

SIN, COS = math.sin(math.radians(15)), math.cos(math.radians(15))


@pytest.mark.parametrize(
    ("text", "question", "answer", "t", "yaw", "pitch"),
    [
        ("0,40,9\n40,41,9", "line 3: t is '40'", "--time-unit ms", 0.04, 41, 9),
        ("0,40,9\n1,41,9", "line 3: t is '1'", "--fps 25", 0.04, 41, 9),
        ("1e9,40,9\n1000000000.25,41,9", "line 2: t is '1e9'", "--time-origin first", 0.25, 41, 9),
        ("0,0.9,0.5\n0.1,1,0.5", "line 3: yaw is '1'", "--angle-unit radians", 0.1, 57.296, 28.648),
        ("0,0.9,0.5\n0.1,1,0.5", "line 3: yaw is '1'", "--angle-unit degrees", 0.1, 1, 0.5),
        ("0,170,9\n0.1,190,9", "line 3: yaw is '190'", "--yaw-offset 180", 0.1, 10, 9),
        ("0,170,9\n0.1,190,9", "line 3: yaw is '190'", "--yaw-offset 0", 0.1, -170, 9),
        ("0,40,2\n0.1,41,350", "line 3: pitch is '350'", "--pitch-direction down", 0.1, 41, 10),
        ("0,40,88\n0.1,41,99", "line 3: pitch is '99'", "--pitch-direction from-top", 0.1, 41, -9),
    ],
)
def test_a_doubt_stops_the_import_until_its_option_is_given(
    text, question, answer, t, yaw, pitch, write, imported, refused
):
    path = write(f"t,yaw,pitch\n{text}\n")
    message = refused(path, "--video", "v")
    assert question in message
    assert answer.split()[0] in message
    poses = imported(path, "--video", "v", *answer.split())
    assert (poses.t[1], poses.yaw[1], poses.pitch[1]) == (t, yaw, pitch)


def test_units_in_the_header_need_no_option(write, imported):
    poses = imported(write("video,timeMs,yaw (rad),pitch\nv,0,1,0.5\nv,40,1,0.5\n"))
    assert (poses.t[1], poses.yaw[1], poses.pitch[1]) == (0.04, 57.296, 28.648)


def test_the_offset_is_to_the_right_whichever_way_yaw_grows(write, imported):
    path = write("video,t,azimuth,elevation\nv,0,40,10\n")
    assert imported(path, "--yaw-direction", "left", "--yaw-offset", 90).yaw == [50]


@pytest.mark.parametrize(
    ("axes", "right", "up"),
    [
        ("webxr", f"0,{-SIN},0", f"{SIN},0,0"),
        ("unity", f"0,{SIN},0", f"{-SIN},0,0"),
        ("unreal", f"0,0,{SIN}", f"0,{-SIN},0"),
    ],
)
def test_quaternions_beside_positions(axes, right, up, write, imported):
    path = write(f"t,x,y,z,q.w,q.x,q.y,q.z\n0,5,5,5,{COS},{right}\n0.2,5,5,5,{COS},{up}\n")
    poses = imported(path, "--video", "v", "--axes", axes, "--yaw-offset", -90)
    assert (poses.yaw, poses.pitch) == ([-60, -90], [0, 30])
    assert "Columns not used: x, y, z" in poses.output


def test_lost_tracking_is_not_a_pose(write, refused):
    path = write("video,t,x,y,z,w\nv,0,0,0,0,1\nv,0.1,0,0,0,0\n")
    assert "line 3: w is '0', in a quaternion whose length is not 1" in refused(path)


def test_an_option_that_would_do_nothing_is_refused(write, refused):
    assert "--axes is for" in refused(write("video,t,yaw,pitch\nv,0,40,9\n"), "--axes", "unity")
    path = write("video,t,x,y,z,w\nv,0,0,0,0,1\n")
    assert "--yaw-direction is for" in refused(path, "--yaw-direction", "left")


def test_choosing_columns(write, imported, refused):
    path = write("video,time,timestamp,Gier,Nick\nv,1.5,7.5,40,10\n")
    angles = ("--column", "yaw=gier", "--column", "pitch=Nick")
    assert "--column FIELD=NAME" in refused(path)
    assert "'time' and 'timestamp' could each be t" in refused(path, *angles)
    assert "no column 'Zeit'" in refused(path, *angles, "--column", "t=Zeit")
    poses = imported(path, *angles, "--column", "t=timestamp")
    assert (poses.t, poses.yaw, poses.pitch) == ([7.5], [40], [10])


def test_media_time_beats_a_clock(write, imported):
    assert imported(write("video,t,position,yaw,pitch\nv,913.4,41.2,40,10\n")).t == [41.2]


def test_names_from_paths(write, imported, refused):
    folder = write("t,yaw,pitch\n0,40,10\n", "reef/user_ann_b.CSV").parents[1]
    write("junk", "reef/._user_ann_b.csv")
    write("notes", "README.md")
    assert "--video NAME" in refused(folder)
    assert "fits --names" in refused(folder, "--names", "{video}_{viewer}.csv")
    assert imported(folder, "--video", "v").viewer == ["user_ann_b"]
    poses = imported(folder, "--names", "{video}/user_{viewer}.csv")
    assert (poses.video, poses.viewer) == (["reef"], ["ann_b"])
    assert "Left out other files: 1" in poses.output
