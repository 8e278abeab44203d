"""Which moments `foreview evaluate` scores, and what it says of those that it leaves out."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from model.errors import ForeviewError
from model.formats.trace import Video
from training.evaluation.protocol import TEST_CLIPS, Case, cases

_NAMED = 20


def choose(videos: Sequence[Video], patterns: Sequence[str], whole: bool, far: bool) -> list[Case]:
    for pattern in patterns:
        named = [video for video in videos if video.matches([pattern])]
        if not named:
            raise ForeviewError(f"no video matches {pattern!r}; the first is {videos[0].key!r}")
        if not any(cases(named, not whole)) and any(cases(named, clips=False)):
            raise ForeviewError(f"{pattern!r} has no test clip: add --whole to score it")
    chosen = [video for video in videos if not patterns or video.matches(patterns)]
    if asked := list(cases(chosen, not whole, far)):
        if left_out := _too_short(chosen, whole):
            click.echo(left_out, err=True)
        return asked
    if any(cases(chosen, clips=False)):
        raise ForeviewError("these traces hold none of their set's test clips: add --whole")
    raise ForeviewError(f"nothing to score. {_too_short(chosen, whole)}")


def held_out(asked: list[Case], videos: Sequence[Video], run: Path) -> list[Case]:
    from training.data.split import was_trained_on
    from training.fit.checkpoint import Checkpoint

    state = Checkpoint.load(run)
    learned = was_trained_on(videos, state.config, state.data)
    if unseen := [case for case in asked if not learned(case.video, case.trace.viewer)]:
        return unseen
    raise ForeviewError(f"{run} trained on all that could be scored in these traces")


def _too_short(videos: Sequence[Video], whole: bool) -> str:
    """The viewings, and the parts of others, in which no moment can be scored."""
    left_out: dict[str, list[str]] = {"viewings": [], "parts of viewings": []}
    for video in videos:
        if not whole and video.name not in TEST_CLIPS.get(video.set, [video.name]):
            continue
        scored = Counter(case.trace.viewer for case in cases([video], not whole))
        for viewer, traces in Counter(trace.viewer for trace in video.traces).items():
            if scored[viewer] < traces:
                kind = "parts of viewings" if scored[viewer] else "viewings"
                left_out[kind].append(f"{viewer!r} in {video.key!r}")
    lines = [
        f"Left out {kind}: {len(names):,} ({', '.join(names[:_NAMED])}"
        f"{', …' if names[_NAMED:] else ''})\n"
        for kind, names in left_out.items()
        if names
    ]
    why = (
        "A trace must cover one second before a moment and five after, with no silence of over "
        "1 s. If a log has rows only on movement, import it with --gaps hold."
    )
    return "".join(lines) + why if lines else ""
