"""Trace files: Parquet with `video, viewer, t, x, y, z, w`, in media time and WebXR axes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.features import audience
from model.formats.atomic import atomic_write
from model.sphere import quaternion_angles, unwrap

FORMAT_VERSION = 1
VERSION_KEY, SET_KEY = b"foreview.version", b"foreview.set"
NAMES, NUMBERS = ("video", "viewer"), ("t", "x", "y", "z", "w")
# An optional column that tells apart one viewer's runs through a video, as after a seek.
TAKE = "take"
# A longer silence splits a trace: nobody knows where the head was meanwhile.
MAX_GAP_S = 1.0
_ROWS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Trace:
    """One viewer's unbroken path through a video. Yaw is unwrapped."""

    viewer: str
    t: Floats
    yaw_deg: Floats
    pitch_deg: Floats

    def at(self, t: Floats) -> tuple[Floats, Floats]:
        return np.interp(t, self.t, self.yaw_deg), np.interp(t, self.t, self.pitch_deg)


@dataclass(frozen=True)
class Video:
    """One video of a set, with all of its viewers' traces."""

    set: str
    name: str
    traces: list[Trace]

    @property
    def key(self) -> str:
        return f"{self.set}/{self.name}"

    @cached_property
    def viewers(self) -> list[str]:
        return sorted({trace.viewer for trace in self.traces})

    def matches(self, patterns: Iterable[str]) -> bool:
        """Whether a pattern such as `wu2017/*` or `rhinos` names this video."""
        return any(
            p == name or fnmatchcase(name, p) for p in patterns for name in (self.key, self.name)
        )

    @cached_property
    def looks(self) -> tuple[Ints, Ints]:
        """`draw_looks` with errors that are the same in every run, for training and evaluation."""
        return self.draw_looks(np.random.default_rng(list(self.name.encode())))

    def draw_looks(self, rng: np.random.Generator | None) -> tuple[Ints, Ints]:
        """The seconds that anyone saw, and [second, viewer] looks, in the order of `viewers`.

        Without `rng` they have no random error, and so must not be stored.
        """
        column = {viewer: index for index, viewer in enumerate(self.viewers)}
        size = (len(column), 1)
        secret_V1 = rng.integers(2**64, size=size, dtype=np.uint64) if rng else np.zeros(size, int)
        found = [audience.first_in_second(t.t, np.zeros(len(t.t), int)) for t in self.traces]
        seconds = np.unique(np.concatenate([second for _, second in found]))
        looks = np.full((len(seconds), len(column)), audience.NO_LOOK, np.uint16)
        for trace, (pose, second) in zip(self.traces, found, strict=True):
            viewer = column[trace.viewer]
            angles = trace.yaw_deg[pose], trace.pitch_deg[pose]
            looks[np.searchsorted(seconds, second), viewer] = (
                audience.noisy_looks(*angles, second, secret_V1[viewer], rng)
                if rng
                else audience.quantise(*angles)
            )
        return seconds, looks


def read_videos(paths: Sequence[Path]) -> list[Video]:
    """The videos in these trace files and folders. A file is a set, unless it names another."""
    videos: dict[tuple[str, str], Video] = {}
    for path in trace_files(paths):
        for set_name, name, trace in _read_file(path):
            videos.setdefault((set_name, name), Video(set_name, name, [])).traces.append(trace)
    if not videos:
        raise ForeviewError(f"no poses in {', '.join(map(str, paths))}")
    return [videos[key] for key in sorted(videos)]


def write_traces(
    path: Path,
    video: Sequence[str] | pa.Array,
    viewer: Sequence[str] | pa.Array,
    t: Floats,
    xyzw: Floats,
    set_name: str | None = None,
    take: Ints | None = None,
) -> None:
    """One row a pose. Files that name the same set are read as one."""
    metadata = {VERSION_KEY: str(FORMAT_VERSION)} | ({SET_KEY: set_name} if set_name else {})
    columns = [video, viewer, t, *xyzw.T.astype(np.float32)]
    table = pa.table(columns, names=NAMES + NUMBERS, metadata=metadata)
    if take is not None:
        table = table.append_column(TAKE, pa.array(take))
    with atomic_write(path) as file:
        pq.write_table(
            table, file, compression="zstd", use_dictionary=list(NAMES), write_page_checksum=True
        )


def trace_files(paths: Sequence[Path]) -> list[Path]:
    files = [f for p in paths for f in (sorted(p.rglob("[!.]*.parquet")) if p.is_dir() else [p])]
    if not files:
        raise ForeviewError(f"no .parquet trace files in {', '.join(map(str, paths))}")
    return list({file.resolve(): file for file in files}.values())


def set_of(path: Path, schema: pa.Schema) -> str:
    return (schema.metadata or {}).get(SET_KEY, b"").decode() or path.stem


def _read_file(path: Path) -> Iterator[tuple[str, str, Trace]]:
    set_name, table = _read_table(path)
    video, viewer = (table[name].combine_chunks() for name in NAMES)
    owner = video.indices.to_numpy().astype(np.int64) << 32 | viewer.indices.to_numpy()
    if TAKE in table.column_names:
        takes = table[TAKE].combine_chunks().indices.to_numpy()
        owner = np.unique(owner, return_inverse=True)[1] << 32 | takes
    t, yaw, pitch = (table[name].to_numpy() for name in ("t", "yaw", "pitch"))
    # So that the traces below do not add to the table in memory.
    del table
    pa.default_memory_pool().release_unused()

    order = np.lexsort((t, owner))
    owner.sort()
    for rows in np.split(order, np.flatnonzero(owner[1:] != owner[:-1]) + 1) if len(t) else ():
        # Of poses that share a time, the last stands.
        rows = rows[np.append(np.diff(t[rows]) > 0, True)]
        for part in np.split(rows, np.flatnonzero(np.diff(t[rows]) > MAX_GAP_S) + 1):
            trace = Trace(viewer[part[0]].as_py(), t[part], unwrap(yaw[part]), pitch[part])
            yield set_name, video[part[0]].as_py(), trace


def _read_table(path: Path) -> tuple[str, pa.Table]:
    """The file's set, and its rows with each quaternion as yaw and pitch, read a part at a time."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            schema = file.schema_arrow
            _check_schema(path, schema)
            columns = [name for name in (*NAMES, *NUMBERS, TAKE) if name in schema.names]
            parts = [
                _with_angles(path, batch, number * _ROWS_AT_ONCE)
                for number, batch in enumerate(file.iter_batches(_ROWS_AT_ONCE, columns=columns))
            ]
        empty = [_with_angles(path, pa.RecordBatch.from_pylist([], schema), 0)] * (not parts)
        return set_of(path, schema), pa.Table.from_batches(parts + empty)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ForeviewError(f"{path} is not a readable trace file: {error}") from None


def _check_schema(path: Path, schema: pa.Schema) -> None:
    if (version := (schema.metadata or {}).get(VERSION_KEY, b"1")) != b"%d" % FORMAT_VERSION:
        raise ForeviewError(
            f"{path} has trace format version {version.decode(errors='replace')}, "
            f"and this Foreview reads {FORMAT_VERSION}"
        )
    if missing := [name for name in NAMES + NUMBERS if name not in schema.names]:
        raise ForeviewError(f"{path} has no column named {', '.join(missing)}")


def _with_angles(path: Path, batch: pa.RecordBatch, rows_before: int) -> pa.RecordBatch:
    if empty := [name for name in NAMES if batch[name].null_count]:
        raise ForeviewError(f"{path} has rows with no {empty[0]}")
    t, *xyzw = (batch[name].cast(pa.float64()).to_numpy(zero_copy_only=False) for name in NUMBERS)
    length = np.sqrt(sum(part * part for part in xyzw))
    if not (sound := np.isfinite(t) & (np.abs(length - 1) < 0.1)).all():
        row = rows_before + int(np.argmin(sound)) + 1
        raise ForeviewError(f"{path}: row {row} does not hold a time and a unit quaternion")
    yaw, pitch = quaternion_angles(*xyzw)
    names = {
        name: batch[name].cast(pa.string()).fill_null("").dictionary_encode()
        for name in (*NAMES, TAKE)
        if name in batch.schema.names
    }
    return pa.record_batch(names | {"t": t, "yaw": yaw, "pitch": pitch})
