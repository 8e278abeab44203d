"""The comparison, as Markdown tables and as a chart."""

from collections.abc import Iterator
from itertools import product
from operator import attrgetter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from examples.encoder import SHARP, Layer
from examples.saving.compare import AUDIENCE, METHODS, MOTION, STILL, Comparison
from examples.saving.predictions import BUFFERS_S
from examples.saving.scores import COST_TITLES, Frontier, Score
from training.evaluation.tables import markdown

# The whole sphere's qualities for the others to match, and the parts of the screen to keep sharp.
_REFERENCES = (Layer(26), Layer(30), Layer(34))
_SHARP_PARTS = (0.9, 0.95, 0.98)
_WHOLE = "Whole sphere"
_COLOURS = {STILL: "#7a7f99", MOTION: "#f0a030", AUDIENCE: "#c4304a"}


def tables(found: Comparison) -> str:
    sections = {
        "Bytes at equal PSNR, as a part of the whole sphere's": _equal_psnr(found),
        "Bytes for an equally sharp screen: kbit/s, and against the still head": _equal_sharp(
            found
        ),
        "The example's own settings, in kbit/s": _example(found),
        "The best settings nearest to each figure, with the shortest buffer": _settings(found),
    }
    return "\n\n".join(f"## {title}\n\n{table}" for title, table in sections.items())


def draw_chart(found: Comparison, path: Path) -> None:
    figure = Figure(figsize=(11, 6.6), dpi=100, layout="constrained")
    axes = figure.subplots(2, len(BUFFERS_S), sharex=True, sharey="row")
    whole, references = _whole_frontier(found), _references(found)
    all_sharp_kbps = next(s.kbps for s in found.whole_sphere if s.base == Layer(SHARP.qp))
    for (above, below), buffer_s in zip(axes.T, BUFFERS_S, strict=True):
        above.plot(*whole.curve[::-1], color="black", label=_WHOLE)
        below.plot(all_sharp_kbps, 100, "o", color="black")
        for method, colour in _COLOURS.items():
            above.plot(*found.by_psnr[method, buffer_s].curve[::-1], color=colour, label=method)
            sharp, kbps = found.by_sharpness[method, buffer_s].curve
            below.plot(kbps, np.multiply(sharp, 100), color=colour)
        above.set(title=f"{buffer_s} s of buffer", xlim=(0, references[0].kbps * 1.1))
        above.set_ylim(references[-1].psnr_db - 1, references[0].psnr_db + 0.5)
        below.set(xlabel="All bytes sent and received, kbit/s", ylim=(80, 101))
        for each in (above, below):
            each.grid(alpha=0.25)
            each.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_ylabel("Viewport PSNR, dB")
    axes[1, 0].set_ylabel(f"Screen that is sharp (QP {SHARP.qp}), %")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _whole_frontier(found: Comparison) -> Frontier:
    return Frontier(found.whole_sphere, attrgetter("psnr_db"))


def _references(found: Comparison) -> list[Score]:
    return [score for score in found.whole_sphere if score.base in _REFERENCES]


def _rows() -> Iterator[tuple[str, int, list[str]]]:
    """Each method and buffer, and the cells that begin its row."""
    for buffer_s, method in product(BUFFERS_S, METHODS):
        yield method, buffer_s, [f"{buffer_s} s" if method == METHODS[0] else "", method]


def _equal_psnr(found: Comparison) -> str:
    # The whole sphere too may choose its best size and quality.
    needs = {s.psnr_db: _whole_frontier(found).kbps_for(s.psnr_db) for s in _references(found)}
    rows = [["", f"{_WHOLE}, kbit/s", *(f"{kbps:,.0f}" for kbps in needs.values())]]
    for method, buffer_s, cells in _rows():
        frontier = found.by_psnr[method, buffer_s]
        rows.append(cells + [f"{frontier.kbps_for(db) / kbps:.3f}" for db, kbps in needs.items()])
    titles = [f"{score.psnr_db:.1f} dB ({score.base})" for score in _references(found)]
    return markdown(["Buffer", "Method", *titles], rows)


def _equal_sharp(found: Comparison) -> str:
    def cell(method: str, buffer_s: int, part: float) -> str:
        kbps, still = (found.by_sharpness[m, buffer_s].kbps_for(part) for m in (method, STILL))
        return f"{kbps:,.0f}" + ("" if method == STILL else f" ({kbps / still - 1:+.1%})")

    rows = [cells + [cell(m, b, part) for part in _SHARP_PARTS] for m, b, cells in _rows()]
    return markdown(["Buffer", "Method", *(f"{part:.0%} sharp" for part in _SHARP_PARTS)], rows)


def _example(found: Comparison) -> str:
    named = [
        (["", f"{_WHOLE} at {s.base}"], s) for s in found.whole_sphere if s.base == Layer(SHARP.qp)
    ]
    named += [
        ([f"{b} s", m], found.example[m, b]) for m, b, _ in _rows() if (m, b) in found.example
    ]
    rows = [
        [
            *cells,
            *(f"{kbps:,.0f}" for kbps in (*s.cost, s.kbps)),
            f"{s.psnr_db:.1f}",
            f"{s.sharp:.1%}",
        ]
        for cells, s in named
    ]
    return markdown(["Buffer", "Method", *COST_TITLES, "Total", "PSNR, dB", "Sharp"], rows)


def _settings(found: Comparison) -> str:
    goals = [(found.by_psnr, s.psnr_db, f"{s.psnr_db:.1f} dB") for s in _references(found)]
    goals += [(found.by_sharpness, part, f"{part:.0%} sharp") for part in _SHARP_PARTS]
    rows = [
        [goal, method, str(best.tiles), str(best.base), best.setting, f"{best.sharp:.1%}"]
        for (frontiers, quality, goal), method in product(goals, METHODS)
        for best in [frontiers[method, BUFFERS_S[0]].nearest(quality)]
    ]
    return markdown(["For", "Method", "Tiles", "Base", "Choice of tiles", "Sharp"], rows)
