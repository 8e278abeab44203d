import onnx
import pytest

from model.errors import ForeviewError
from service.ingest.onnx_detector import load_detector
from service.ingest.sources import cube_from_source


@pytest.fixture
def detector(tmp_path):
    """Makes a detector that gives each pixel's brightest channel, after one more operation."""

    def write(frame, axis, last="Identity"):
        text = f"""
            <ir_version: 8, opset_import: ["": 17]>
            detector ({frame} frame) => (float[] saliency) {{
                floats = Cast <to = 1> (frame)
                brightest = ReduceMax <axes = [{axis}]> (floats)
                saliency = {last} (brightest)
            }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / "own.onnx")
        return tmp_path / "own.onnx"

    return write


@pytest.mark.parametrize(
    ("frame", "axis", "ground"),
    [
        ("float[1, 3, 72, 128]", 1, 120),
        ("float[N, 3, H, W]", 1, 120),
        ("float16[N, 288, 288, 3]", 3, 120),
        ("uint8[H, W, 3]", 2, 120),
        ("double[3, 72, 128]", 0, 120),
        ("float[1, 1, 72, 128]", 1, 58),
    ],
)
def test_common_shapes_are_fed(detector, film, scene, frame, axis, ground):
    path = film("a.mkv", [scene(5, size=(144, 288))], codec="ffv1", pixels="bgr0")
    cube = cube_from_source("v", path, stereo="mono", detector=load_detector(detector(frame, axis)))
    assert cube.maps_SHW[0, 8, [5, 20]].tolist() == pytest.approx([255, ground], abs=8)
    assert cube.info.source == "a.mkv, by the detector own.onnx"


@pytest.mark.parametrize(
    ("frame", "axis", "last", "cause"),
    [
        ("int64[1, 3, 8, 16]", 1, "Identity", "floats or uint8"),
        ("float[1, 5, 3, 8, 16]", 1, "Identity", "not one frame"),
        ("float[1, 4, 8, 16]", 1, "Identity", "neither 3 channels nor 1"),
        ("float[1, 3, 8, 16]", 0, "Identity", r"gives \[1, 3, 8, 16\]"),
        ("float[1, 3, 8, 16]", 1, "Neg", "own.onnx holds negative.*sigmoid"),
    ],
)
def test_a_broken_contract_is_named(detector, film, scene, frame, axis, last, cause):
    path = film("a.mp4", [scene(5)])
    with pytest.raises(ForeviewError, match=cause):
        cube_from_source(
            "v", path, stereo="mono", detector=load_detector(detector(frame, axis, last))
        )
