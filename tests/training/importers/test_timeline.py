def log(*rows):
    return "video,viewer,t,yaw,pitch\n" + "".join(f"v,{who},{t},{yaw},10\n" for who, t, yaw in rows)


def test_time_that_goes_back(write, imported, refused):
    path = write(log(("a", 0.1, 1), ("b", 0, 2), ("a", 0.3, 3), ("a", 0.2, 4)))
    assert "line 5: the time of 'a' in 'v' goes back to 0.2 s from 0.3 s" in refused(path)
    assert imported(path, "--rewinds", "sort").yaw == [1, 4, 3, 2]
    poses = imported(path, "--rewinds", "split")
    assert (poses.viewer, poses.take, poses.yaw) == (list("aaab"), [0, 0, 1, 2], [1, 3, 4, 2])


def test_each_viewing_on_a_wall_clock_starts_at_zero(write, imported, refused):
    times = [1e9, 1e9 + 0.25, 1e9 + 3600, 1e9 + 3600.25]
    path, first = write(log(*(("a", t, 50) for t in times))), ("--time-origin", "first")
    assert "line 4: the time of 'a' in 'v' leaps ahead to 1000003600 s" in refused(path, *first)
    assert imported(path, *first, "--rewinds", "split").t == [0, 0.25, 0, 0.25]
    rows = [f"v,a,{session},{t},50,10" for session, t in zip("xxyy", times, strict=True)]
    poses = imported(write("\n".join(["video,user,session_id,t,yaw,pitch", *rows])), *first)
    assert (poses.viewer, poses.take, poses.t) == (["a"] * 4, [0, 0, 1, 1], [0, 0.25, 0, 0.25])


def test_a_time_that_mostly_stands_still_must_be_confirmed(write, imported, refused):
    rows = [f"v,{step // 8 / 4},{step / 32},50,10" for step in range(80)]
    path = write("\n".join(["video,currentTime,timestamp,yaw,pitch", *rows]))
    assert "currentTime stands still in 70 of 80 rows" in refused(path)
    assert len(imported(path, "--column", "t=timestamp").t) == 80
    assert len(imported(path, "--column", "t=currentTime").t) == 10


def test_marks_for_lost_tracking_are_no_angles(write, imported, refused):
    path = write(log(("a", 0, 10), ("a", 0.1, -999), ("a", 0.2, 20)))
    assert "marks lost tracking" in refused(path)
    assert imported(path, "--skip-bad-rows").yaw == [10, 20]
    assert "--yaw-offset" in refused(write(log(("a", 0, 200), ("a", 0.1, -1))))


def test_files_join_in_time_order_unless_they_overlap(write, imported, refused):
    late = write(log(("a", 0.2, 3), ("a", 0.3, 4)), "10.csv")
    write(log(("a", 0, 1), ("a", 0.1, 2)), "9.csv")
    assert imported(late.parent, late).yaw == [1, 2, 3, 4]
    write(log(("a", 0.25, 9)), "again.csv")
    assert "again.csv, line 2: the time of 'a'" in refused(late.parent)


def test_the_last_pose_at_a_time_stands(write, imported):
    poses = imported(write(log(("a", 0, 1), ("a", 0, 2), ("a", 0.1, 3))))
    assert poses.yaw == [2, 3]
    assert "another at the same time: 1" in poses.output


def test_two_viewers_under_one_name(write, refused):
    path = write(log(*(("a", step // 2 / 10, step % 2 * 90) for step in range(20))))
    assert "line 3: the head of 'a' in 'v' leaps" in refused(path)


def test_names_that_look_alike(write, imported, refused):
    assert imported(write(log(("Zoë", 0, 1), ("Zoe\u0308", 0.1, 2)))).viewer == ["Zoë"] * 2
    path = write(log(("ann", 0, 1), ("Ann", 0.1, 2)))
    assert "--exact-names" in refused(path)
    assert imported(path, "--exact-names").viewer == ["ann", "Ann"]
