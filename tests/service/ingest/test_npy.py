import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.errors import ForeviewError
from service.ingest.npy import cube_from_npy


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def moving(count):
    """Map n peaks in column n."""
    return np.repeat(np.eye(32)[:count, None], 18, axis=1)


def spoiled(value):
    maps = moving(4)
    maps[3, 5, 5] = value
    return saved(maps)


@pytest.mark.parametrize(
    ("count", "fps", "expected"),
    [
        (3, 1, [0, 1, 2]),
        (31, 10, [0, 10, 20, 30]),
        (10, 2.5, [0, 2, 5, 7]),
        (2, 1 / 3, [0, 0, 0, 1, 1, 1]),
        (1, 1e300, [0]),
    ],
)
def test_each_second_takes_the_map_that_is_showing(count, fps, expected, peaks):
    assert peaks(cube_from_npy("v", saved(moving(count)), fps)) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda maps: maps.astype(bool),
        lambda maps: maps.astype(np.float16) * 60000,
        lambda maps: (maps * 1000).astype(">u2"),
        lambda maps: maps * 1e300,
        lambda maps: maps * 1e-300,
        lambda maps: maps[:, None],
        lambda maps: maps[..., None],
        lambda maps: maps.repeat(5, axis=1).repeat(3, axis=2),
        np.asfortranarray,
    ],
)
def test_type_scale_size_and_layout_do_not_matter(change):
    cube = cube_from_npy("v", saved(change(moving(3))), 1)
    assert np.array_equal(cube.maps_SHW, moving(3) * 255)


@pytest.mark.parametrize(
    ("data", "fps", "cause"),
    [
        (spoiled(np.nan), 4, "at map 3, holds NaN"),
        (spoiled(np.inf), 1, "infinite"),
        (spoiled(-0.1), 1, "negative"),
        (saved(np.ones((9, 16))), 1, r"shape is \[9, 16\]"),
        (saved(np.ones((2, 9, 16, 3))), 1, r"must be \[maps, rows, columns\]"),
        (saved(np.float32(1)), 1, r"shape is \[\]"),
        (saved(np.ones((2, 16, 9))), 1, "axes in another order"),
        (saved(np.ones((0, 9, 16))), 1, "empty"),
        (saved(np.zeros((2, 9, 16))), 1, "zero all over"),
        (saved(np.ones((2, 9, 16), complex)), 1, "complex128"),
        (saved(np.array([{}])), 1, "holds object"),
        (saved(moving(2))[:-1], 1, "truncated"),
        (saved(moving(2)) * 2, 1, "one np.save"),
        (b"", 1, "not a .npy"),
        (b"0,1,2\n3,4,5\n", 1, "not a .npy"),
        (saved(moving(2)), 0, "positive"),
        (saved(moving(2)), np.nan, "positive"),
        (saved(moving(2)), 1e-6, "a cube holds 86400 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(data, fps, cause):
    with pytest.raises(ForeviewError, match=cause):
        cube_from_npy("v", data, fps)


@given(st.integers(0, 127), st.integers(0, 255))
def test_a_damaged_header_is_read_or_refused(place, byte):
    data = bytearray(saved(moving(2)))
    data[place] = byte
    try:
        assert cube_from_npy("v", bytes(data), 1).info.seconds == 2
    except ForeviewError as error:
        assert str(error)
