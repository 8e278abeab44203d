"""Small streams for real players. Red rises from the frame's left edge to its right."""

import re
from fractions import Fraction

import av
import numpy as np

SRD = "urn:mpeg:dash:srd:2014"
FPS, SECONDS = 4, 40
COLUMNS, BITRATES = 4, (20_000, 200_000)


def yaw_of(red):
    return 360 * red / 255 - 180


def _encode(output, streams):
    picture = np.zeros((32, 64, 3), np.uint8)
    picture[..., 0] = (np.arange(64) + 0.5) * 255 / 64
    for index in range(FPS * SECONDS):
        for stream in streams:
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = index, Fraction(1, FPS)
            output.mux(stream.encode(frame))
    for stream in streams:
        output.mux(stream.encode())


def _add_video(output, bitrate):
    x264 = f"keyint={FPS}:min-keyint={FPS}:scenecut=0:bframes=0"
    # Padding makes the segments as large as their bitrates say.
    x264 += f":nal-hrd=cbr:vbv-maxrate={bitrate // 1000}:vbv-bufsize={bitrate // 1000}"
    stream = output.add_stream("libx264", FPS, {"preset": "ultrafast", "x264-params": x264})
    stream.width, stream.height, stream.bit_rate = 64, 32, bitrate
    stream.codec_context.thread_count = 1
    return stream


def write_file(path):
    with av.open(path, "w") as output:
        _encode(output, [_add_video(output, BITRATES[1])])


def write_hls(folder):
    """Segments `live-<second>.ts`."""
    options = {"hls_time": "1", "hls_segment_filename": str(folder / "live-%d.ts")}
    with av.open(str(folder / "live.m3u8"), "w", format="hls", options=options) as output:
        _encode(output, [_add_video(output, BITRATES[1])])


def write_dash(path):
    """A row of tiles, and sound. Segments are `<tile * 2 + quality>-<second + 1>.m4s`."""
    sets = [f"id={tile},streams={2 * tile},{2 * tile + 1}" for tile in range(COLUMNS)]
    options = {
        "seg_duration": "1",
        "use_timeline": "0",
        "media_seg_name": "$RepresentationID$-$Number$.m4s",
        "adaptation_sets": " ".join([*sets, f"id={COLUMNS},streams=a"]),
    }
    with av.open(str(path), "w", format="dash", options=options) as output:
        videos = [_add_video(output, bitrate) for _ in range(COLUMNS) for bitrate in BITRATES]
        sound = output.add_stream("aac", 16_000, layout="mono")
        silence = np.zeros((1, 16_000 * SECONDS), np.float32)
        frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        packets = [*sound.encode(frame), *sound.encode()]
        output.mux(packets)
        _encode(output, videos)

    def with_srd(match):
        value = f"0,{match[1]},0,1,1,{COLUMNS},1"
        return f'{match[0]}<SupplementalProperty schemeIdUri="{SRD}" value="{value}"/>'

    text = re.sub(r'<AdaptationSet id="(\d)" contentType="video"[^>]*>', with_srd, path.read_text())
    # Every tile holds the whole test picture, so its pixels would not make a sphere's shape.
    path.write_text(text.replace('sar="1:1"', f'sar="1:{COLUMNS}"'))
