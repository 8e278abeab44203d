import av
import numpy as np
import pytest


@pytest.fixture
def scene():
    """Makes a frame with a bright square in one of a cube's 32 columns, just above the equator."""

    def draw(column, ground=(30, 60, 120), size=(128, 256)):
        rows, columns = size
        frame = np.full((rows, columns, 3), ground, np.uint8)
        left, right = column * columns // 32, (column + 1) * columns // 32
        frame[rows * 8 // 18 : rows // 2, left:right] = 255
        return frame

    return draw


@pytest.fixture
def film(tmp_path):
    """Makes a video file. Frames come `rate` a second, or at `times`."""

    def write(name, frames, *, rate=2, times=None, codec="libx264", pixels="yuv420p", **extra):
        path = tmp_path / name
        with av.open(f"file:{path}", "w", options=extra.get("muxer", {})) as container:
            stream = container.add_stream(codec, rate=rate, options=extra.get("encoder", {}))
            stream.height, stream.width = frames[0].shape[:2]
            stream.pix_fmt = pixels
            stream.metadata.update(extra.get("metadata", {}))
            if "rotation" in extra:
                stream.set_display_rotation(extra["rotation"], hflip=extra["hflip"])
            for index, pixels_HW3 in enumerate(frames):
                frame = av.VideoFrame.from_ndarray(pixels_HW3)
                frame.pts = index if times is None else round(times[index] * rate)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path

    return write


@pytest.fixture
def peaks():
    """The column of the peak of each of a cube's maps."""
    return lambda cube: cube.maps_SHW.max(axis=1).argmax(axis=1).tolist()
