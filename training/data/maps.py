"""Saliency for training samples: audiences of every size, and content maps of every quality.

B samples · L seconds fetched · T instants read · C cells · V viewers · R rows of the tables
"""

from collections.abc import Mapping, Sequence

import numpy as np

from model.arrays import Floats, Ints
from model.features import audience, saliency
from model.features.audience import CELLS, COLUMNS, ROWS
from model.formats.trace import Video
from model.sphere import degrees_between, tile_centres, unit_vectors

_SMALL_AUDIENCE = 16
_BLURS_DEG = (6, 12, 20, 35)
# Seconds of different videos lie this far apart on one line, for one search to find them all.
_VIDEO_STRIDE = 1 << 42
# Of made-up content maps, the part that shows the right video. The rest teach caution.
_HONEST_PART = 0.15


class MapTables:
    """Every second of every video as a row; row 0 stands for a second that nobody saw."""

    def __init__(self, videos: Sequence[Video], content: Mapping[str, Ints]) -> None:
        looks = [video.looks for video in videos]
        self._line_R = np.concatenate(
            [[-_VIDEO_STRIDE], *(i * _VIDEO_STRIDE + s for i, (s, _) in enumerate(looks))]
        )
        self._viewers = np.array([look_SV.shape[1] for _, look_SV in looks])
        self._first_look_R = np.cumsum([0, 0, *(s.shape[1] for _, s in looks for _ in s)])[:-1]
        self._all_looks = np.concatenate([look_SV.ravel() for _, look_SV in looks])

        rows = np.repeat(
            np.arange(len(self._line_R)), np.diff([*self._first_look_R, len(self._all_looks)])
        )
        self._sums_RC = audience.sum_by_group(rows, self._all_looks, len(self._line_R))
        self._content_RC = np.zeros((len(self._line_R), CELLS), np.uint8)
        for index, video in enumerate(videos):
            if (cube_SC := content.get(video.key)) is not None:
                self._content_RC[self._rows(np.array([index]), np.arange(len(cube_SC)))] = cube_SC
        self._content_RC[0] = 0
        self._rows_with_content = np.flatnonzero(self._content_RC.any(axis=1))

        yaw, pitch = tile_centres(COLUMNS, ROWS)
        cells_C3 = unit_vectors(yaw, pitch[:, None]).reshape(-1, 3)
        apart_CC = degrees_between(cells_C3[:, None], cells_C3)
        self._blurs = [np.exp(-0.5 * (apart_CC / b) ** 2).astype(np.float32) for b in _BLURS_DEG]

    def general_prior(self) -> Floats:
        """Where everyone looked, the same to left and right, and nowhere impossible."""
        total = self._sums_RC.sum(axis=0).reshape(ROWS, COLUMNS).astype(np.float64)
        total = total + total[:, ::-1] + 0.01 * total.mean()
        prior: Floats = (total / total.sum()).ravel().astype(np.float32)
        return prior

    def draw(
        self,
        rng: np.random.Generator,
        video_B: Ints,
        viewer_B: Ints,
        now_B: Floats,
        instants_T: Floats,
    ) -> saliency.Maps:
        """Maps that owe nothing to the future of the viewer who is being predicted."""
        media_BT = now_B[:, None] + instants_T
        second_BL = saliency.seconds_to_fetch(media_BT)
        row_BL = self._rows(video_B, second_BL)
        others_BLC = self._others(row_BL, video_B, viewer_B)
        read = slice(saliency.LOOK_BACK_S, None)
        content_BTC = self._content(rng, row_BL[:, read], video_B, viewer_B)
        sums_BLC = self._audience(rng, row_BL, others_BLC, video_B, viewer_B).astype(np.float32)
        # The service counts a viewer's own looks a little after they are played, if it counts them.
        counted_B = now_B - rng.choice([1, 2, 3, np.inf], len(now_B), p=[0.3, 0.25, 0.05, 0.4])
        own_BL = self._looks(row_BL * (second_BL <= counted_B[:, None]), viewer_B[:, None])[..., 0]
        sums_BLC += audience.look_maps(own_BL)
        return saliency.prepare(content_BTC, sums_BLC, second_BL, media_BT)

    def _rows(self, video_B: Ints, second_BL: Ints) -> Ints:
        wanted_BL = video_B[:, None] * _VIDEO_STRIDE + second_BL
        row_BL = np.searchsorted(self._line_R, wanted_BL).clip(max=len(self._line_R) - 1)
        return np.where(self._line_R[row_BL] == wanted_BL, row_BL, 0)

    def _others(self, row_BL: Ints, video_B: Ints, viewer_B: Ints) -> Ints:
        """[B, L, C] sums. Rows of the viewer's own video lose the viewer's looks."""
        own_BL = (self._line_R[row_BL] // _VIDEO_STRIDE == video_B[:, None]) * row_BL
        own_BLC = audience.look_maps(self._looks(own_BL, viewer_B[:, None])[..., 0])
        others_BLC: Ints = self._sums_RC[row_BL] - own_BLC
        return others_BLC

    def _looks(self, row_BL: Ints, viewer_BV: Ints) -> Ints:
        look_BLV = self._all_looks[self._first_look_R[row_BL][..., None] + viewer_BV[:, None]]
        return np.where(row_BL[..., None] > 0, look_BLV, audience.NO_LOOK)

    def _audience(
        self, rng: np.random.Generator, row_BL: Ints, sums_BLC: Ints, video_B: Ints, viewer_B: Ints
    ) -> Ints:
        """None, a few, all the other viewers, or a great many who look as they do."""
        kind_B = rng.random(len(row_BL))
        sums_BLC[kind_B < 0.35] = 0
        sums_BLC[kind_B > 0.94] *= 1000

        few = np.flatnonzero((kind_B >= 0.35) & (kind_B < 0.5))
        viewers_B1 = self._viewers[video_B[few], None]
        size_B1 = np.exp(rng.uniform(np.log(2), np.log(_SMALL_AUDIENCE + 1), (len(few), 1))) // 1
        # A run of the others, counted on from the viewer, so that it never comes round to them.
        others_B1 = np.maximum(viewers_B1 - 1, 1)
        step_BV = (rng.integers(others_B1) + np.arange(_SMALL_AUDIENCE)) % others_B1
        look_BLV = self._looks(row_BL[few], (viewer_B[few, None] + 1 + step_BV) % viewers_B1)
        chosen_BV = np.arange(_SMALL_AUDIENCE) < np.minimum(size_B1, viewers_B1 - 1)
        sums_BLC[few] = audience.look_maps(look_BLV * chosen_BV[:, None]).sum(2, dtype=np.uint16)

        # In a live stream the audience is a little behind the viewer, or at best a little ahead.
        live = np.flatnonzero(rng.random(len(row_BL)) < 0.15)
        edge_B1 = rng.integers(1, saliency.LOOK_BACK_S + 5, (len(live), 1))
        sums_BLC[live] *= (np.arange(row_BL.shape[1]) <= edge_B1)[..., None]
        return sums_BLC

    def _content(
        self, rng: np.random.Generator, row_BT: Ints, video_B: Ints, viewer_B: Ints
    ) -> Floats:
        """The video's own cube, another's, a made-up map, or none."""
        kind_B = rng.random(len(row_BT))
        content_BTC = (self._content_RC[row_BT] * (kind_B > 0.3)[:, None, None]).astype(np.float32)
        if len(self._rows_with_content):
            wrong = np.flatnonzero(kind_B < 0.04)
            rows = self._runs(rng, self._rows_with_content, (len(wrong), row_BT.shape[1]))
            content_BTC[wrong] = self._content_RC[rows]
        made = np.flatnonzero((kind_B >= 0.04) & (kind_B < 0.16))
        elsewhere_BT = self._runs(rng, np.arange(len(self._line_R)), row_BT[made].shape)
        # Some false leads move, and some stand still.
        elsewhere_BT = np.where(rng.random((len(made), 1)) < 0.3, elsewhere_BT[:, :1], elsewhere_BT)
        attention_BTC, elsewhere_BTC = (
            self._others(rows, video_B[made], viewer_B[made]).astype(np.float32)
            for rows in (row_BT[made], elsewhere_BT)
        )
        content_BTC[made] = self._made_up(rng, attention_BTC, elsewhere_BTC)
        return content_BTC

    def _made_up(
        self, rng: np.random.Generator, attention_BTC: Floats, elsewhere_BTC: Floats
    ) -> Floats:
        """What detectors from good to useless might give: blurred attention, and false leads."""
        count = len(attention_BTC)

        def each(low: float, high: float) -> Floats:
            return rng.uniform(low, high, (count, 1, 1)).astype(np.float32)

        def peaked(maps_BTC: Floats) -> Floats:
            scaled: Floats = maps_BTC / (maps_BTC.max(axis=-1, keepdims=True) + 1e-9)
            return scaled

        false_BTC = np.where(each(0, 1) < 0.75, elsewhere_BTC, attention_BTC)
        lone_BTC = audience.look_maps(audience.quantise(each(-180, 180), each(-30, 30))[:, 0])
        false_BTC = np.where(each(0, 1) < 0.2, lone_BTC, false_BTC)
        # Some are turned, as by a wrong yaw convention, and some are nowhere near the equator.
        down_B = rng.integers(ROWS, size=count) * (rng.random(count) < 0.15)
        across_B = rng.integers(COLUMNS, size=count) * (rng.random(count) < 0.7)
        row, column = np.divmod(np.arange(CELLS), COLUMNS)
        cell_BC = (row + down_B[:, None]) % ROWS * COLUMNS + (column + across_B[:, None]) % COLUMNS
        false_BTC = np.take_along_axis(false_BTC, cell_BC[:, None], axis=-1)

        honesty_B11 = (each(0, 1) < _HONEST_PART) * np.minimum(each(0.2, 1.3), 1)
        maps_BTC = honesty_B11 * peaked(attention_BTC) + (1 - honesty_B11) * peaked(false_BTC)
        for index, blur_CC in enumerate(self._blurs):
            some_BTC = maps_BTC[index :: len(self._blurs)]
            some_BTC[:] = (some_BTC.reshape(-1, CELLS) @ blur_CC).reshape(some_BTC.shape)
        noise_BTC = rng.random(maps_BTC.shape, np.float32) * np.maximum(each(-0.6, 0.6), 0)
        maps_BTC = (peaked(maps_BTC) + 1e-4) ** each(0.6, 2) + noise_BTC
        return np.rint(255 * peaked(maps_BTC + np.maximum(each(-0.5, 0.4), 0)))

    @staticmethod
    def _runs(rng: np.random.Generator, rows: Ints, shape: tuple[int, ...]) -> Ints:
        """[B, T] consecutive entries of `rows`, from random places."""
        return rows.take(
            rng.integers(len(rows), size=(shape[0], 1)) + np.arange(shape[1]), mode="wrap"
        )
