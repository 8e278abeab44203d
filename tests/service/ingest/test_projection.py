import struct

import numpy as np
import pytest
from click.testing import CliRunner

from foreview import main
from model.errors import ForeviewError
from model.sphere import degrees_between, tile_centres, unit_vectors, vector_angles
from model.tiles.frames import cube_point
from service.ingest.sources import cube_from_source

YAW, PITCH = tile_centres(32, 18)
CELLS = unit_vectors(YAW, PITCH[:, None])
QUARTER = 2**30


def direction(yaw, pitch):
    return unit_vectors(np.array(float(yaw)), np.array(float(pitch)))


def frame(yaw=62, pitch=15, projection="equirectangular"):
    """A white disc on black, drawn without FFmpeg."""
    yaws, pitches = tile_centres(512, 256)
    sphere = unit_vectors(yaws, pitches[:, None])
    disc = sphere[degrees_between(sphere, direction(yaw, pitch)) < 8]
    if projection == "equirectangular":
        across, up = vector_angles(*disc.T)
        x, y = across / 360 + 0.5, 0.5 - up / 180
    else:
        x, y = cube_point(disc, projection)
    pixels = np.zeros((128, 192, 3), np.uint8)
    pixels[(y * 128).astype(int).clip(0, 127), (x * 192).astype(int).clip(0, 191)] = 255
    return pixels


def assert_spot(path, yaw=62, pitch=15, **layout):
    seen = cube_from_source("v", path, kind="maps", **layout).maps_SHW[0].astype(float)
    centre = np.einsum("hw,h,hwk->k", seen, np.cos(np.radians(PITCH)), CELLS)
    assert degrees_between(centre / np.linalg.norm(centre), direction(yaw, pitch)) < 2.5


def box(name, content):
    return struct.pack(">I4s", len(content) + 8, name) + content


def insert(path, added, before, parents):
    """Adds a box to an MP4 whose index comes last."""
    data = bytearray(path.read_bytes())
    for parent in parents.split():
        at = data.rindex(parent) - 4
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] + len(added))
    at = data.rindex(before) - 4
    path.write_bytes(data[:at] + added + data[at:])
    return path


def tagged(path, kind=b"equi", fields=(0, 0, 0, 0), pose=(0, 0, 0), stereo=0):
    """With Spherical Video V2 metadata."""
    header = box(b"prhd", struct.pack(">4i", 0, *(angle << 16 for angle in pose)))
    body = box(kind, struct.pack(f">{len(fields) + 1}I", 0, *fields))
    sphere = box(b"sv3d", box(b"svhd", bytes(5)) + box(b"proj", header + body))
    added = box(b"st3d", bytes([0, 0, 0, 0, stereo])) + sphere
    return insert(path, added, b"avcC", b"moov trak mdia minf stbl stsd avc1")


def tagged_v1(path, **pixels):
    tags = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "none"}
    tags |= {"ProjectionType": "equirectangular"} | {f"{k}Pixels": v for k, v in pixels.items()}
    xml = "".join(f"<GSpherical:{k}>{v}</GSpherical:{k}>" for k, v in tags.items())
    added = box(b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml.encode())
    return insert(path, added, b"mdia", b"moov trak")


def half(yaw=62):
    return frame(yaw)[:, 48:144].copy()


@pytest.mark.parametrize("size", [(128, 256), (144, 256), (256, 256)])
def test_no_shape_passes_for_a_sphere(film, scene, size, tmp_path):
    path = film("a.mp4", [scene(5, size=size)])
    command = ["videos", "add", "v", str(path), "--data", str(tmp_path / "data")]
    refusal = CliRunner().invoke(main, command)
    assert refusal.exit_code == 1
    assert "What is its layout? Pass --projection equirectangular," in refusal.output
    for answer in (["--projection", "equirectangular"], ["--stereo", "mono"]):
        assert CliRunner().invoke(main, command + answer).exit_code == 0


def test_only_a_stated_sphere_needs_no_flag(film, scene, peaks):
    square = tagged(film("a.mp4", [scene(5, size=(256, 256))]))
    assert peaks(cube_from_source("v", square)) == [5]
    assert peaks(cube_from_source("v", tagged_v1(film("a.mp4", [scene(5)])))) == [5]
    for path in (
        film("a.mkv", [scene(5)], metadata={"stereo_mode": "left_right"}),
        tagged(film("mesh.mp4", [scene(5)]), b"mshp", stereo=2),
        tagged(film("band.mp4", [scene(5)]), fields=(QUARTER, QUARTER, 0, 0)),
        tagged_v1(film("v1.mp4", [scene(5)]), CroppedAreaImageHeight=64, FullPanoHeight=128),
    ):
        with pytest.raises(ForeviewError, match="What is its layout"):
            cube_from_source("v", path)


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_the_display_matrix_is_applied_before_an_eye_is_taken(film, turns, hflip):
    shown = np.concatenate([frame(), frame(-100, -40)])
    stored = np.rot90(shown[:, ::-1] if hflip else shown, -turns).copy()
    assert_spot(film("a.mp4", [stored], rotation=90 * turns, hflip=hflip), stereo="top-bottom")


@pytest.mark.parametrize(
    ("spot", "pose", "shown"),
    [
        ((62, 15), (90, 0, 0), (152, 15)),
        ((0, 0), (0, 30, 0), (0, 30)),
        ((62, 15), (0, 0, 180), (-62, -15)),
        ((0, 40), (0, 0, 90), (40, 0)),
        ((0, 0), (90, 30, 50), (90, 30)),
    ],
)
def test_the_pose_turns_the_sphere(film, spot, pose, shown):
    assert_spot(tagged(film("a.mp4", [frame(*spot)]), pose=pose), *shown)


@pytest.mark.parametrize("projection", ["cubemap", "cubemap-ffmpeg", "equiangular"])
def test_every_face_of_a_cube(film, projection):
    for spot in [(20, 15), (70, 15), (160, -15), (-110, 15), (30, 62), (-120, -62)]:
        assert_spot(film("a.mp4", [frame(*spot, projection)]), *spot, projection=projection)


def test_a_stated_cube_and_its_padding(film):
    faces = frame(120, 15, "cubemap-ffmpeg").reshape(2, 64, 3, 64, 3)
    padded = np.pad(faces, [(0, 0), (3, 3), (0, 0), (3, 3), (0, 0)]).reshape(140, 210, 3)
    assert_spot(tagged(film("a.mp4", [padded]), b"cbmp", (0, 3)), 120, 15)


def test_half_a_sphere(film):
    eyes = np.concatenate([half(), half(-30)], axis=1)
    assert_spot(tagged(film("a.mp4", [eyes]), fields=(0, 0, QUARTER, QUARTER), stereo=2))
    assert_spot(tagged_v1(film("a.mp4", [half()]), CroppedAreaImageWidth=96, FullPanoWidth=192))
    path, layout = film("a.mp4", [eyes]), {"projection": "equirectangular-180"}
    with pytest.raises(ForeviewError, match="--stereo side-by-side"):
        cube_from_source("v", path, **layout)
    (seen,) = cube_from_source("v", path, kind="footage", stereo="side-by-side", **layout).maps_SHW
    assert degrees_between(CELLS.reshape(-1, 3)[seen.argmax()], direction(62, 15)) < 10
    assert seen.any(axis=0).tolist() == (np.abs(YAW) < 90).tolist()
