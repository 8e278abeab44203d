import numpy as np
import pytest
from PIL import Image

from model.errors import ForeviewError
from service.ingest.sources import cube_from_source


def write(folder, names, mode="L"):
    """The nth name's image peaks in column n."""
    for column, name in enumerate(names):
        pixels = np.zeros((18, 32), np.uint8)
        pixels[:, column] = 255
        Image.fromarray(pixels).convert(mode).save(folder / name)
    return folder


@pytest.mark.parametrize(
    ("names", "mode"),
    [
        ([f"map{n}.png" for n in range(1, 13)], "L"),
        (["0.JPG", "30.JPG", "60.JPG", "90.JPG", "120.JPG"], "RGB"),
        (["0.png", "0.25.png", "0.5.png", "0.75.png", "1.png"], "P"),
        (["v2_0m58.tif", "v2_0m59.tif", "v2_1m00.tif"], "F"),
        (["0.png"], "RGBA"),
    ],
)
def test_images_are_read_in_numeric_order_past_stray_files(tmp_path, names, mode, peaks):
    write(tmp_path, names, mode)
    for stray in (f"._{names[0]}", ".DS_Store", "Thumbs.db", "notes1.txt", "preview.png"):
        (tmp_path / stray).write_bytes(b"stray")
    assert peaks(cube_from_source("v", tmp_path, fps=1)) == list(range(len(names)))


@pytest.mark.parametrize(("fps", "expected"), [(2, [0, 2]), (0.5, [0, 0, 1, 1, 2, 2])])
def test_the_rate_places_images_in_time(tmp_path, fps, expected, peaks):
    write(tmp_path, ["1.png", "2.png", "3.png"])
    assert peaks(cube_from_source("v", tmp_path, fps=fps)) == expected


def test_sixteen_bits_are_not_clipped(tmp_path):
    Image.fromarray(np.array([[1000, 51000]], np.uint16)).save(tmp_path / "0.png")
    assert cube_from_source("v", tmp_path, fps=1).maps_SHW[0, 0, [0, -1]].tolist() == [5, 255]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["map.png"], "no numbered images"),
        (["1.png", "2.png", "4.png"], "missing between 2.png and 4.png"),
        (["1.png", "1.jpg"], "1.jpg and 1.png have the same number"),
        (["1.png", "2.png", "2 copy.png"], "two series"),
    ],
)
def test_a_doubtful_series_is_refused(tmp_path, names, cause):
    with pytest.raises(ForeviewError, match=cause):
        cube_from_source("v", write(tmp_path, names), fps=1)


def test_a_bad_image_is_named(tmp_path):
    second = write(tmp_path, ["1.png", "2.png"]) / "2.png"
    second.write_bytes(second.read_bytes()[:50])
    with pytest.raises(ForeviewError, match=r"2\.png is not a readable image"):
        cube_from_source("v", tmp_path, fps=2)
    Image.new("RGB", (32, 18), "red").save(second)
    with pytest.raises(ForeviewError, match=r"2\.png is in colour"):
        cube_from_source("v", tmp_path, fps=2)
