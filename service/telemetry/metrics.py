"""Every Prometheus metric. Labels come from short fixed lists, never from a request.

Only counters, gauges and histograms appear, since they alone add up across worker processes.
"""

import os
from itertools import product

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)

from service.errors import Cause

disable_created_metrics()

# Of the model that answers a session: the current one, or a candidate on trial.
ROLES = ("current", "candidate")
_SECONDS = (5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2e-3, 3e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

_REQUEST = Histogram(
    "foreview_request_seconds",
    "From a post's arrival to its reply, for posts that were answered.",
    ["transport", "role"],
    buckets=_SECONDS[2:],
)
REQUEST_SECONDS = {key: _REQUEST.labels(*key) for key in product(("http", "websocket"), ROLES)}

_STAGE = Histogram(
    "foreview_stage_seconds",
    "The time that a batch spends in each stage.",
    ["stage"],
    buckets=_SECONDS,
)
STAGES = {
    stage: _STAGE.labels(stage)
    for stage in ("queue", "poses", "store", "saliency", "features", "model", "tiles", "encode")
}
BATCH_SIZE = Histogram(
    "foreview_batch_size", "Posts in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64, 128)
)
QUEUE_DEPTH = Gauge(
    "foreview_queue_depth", "Posts left waiting when a batch began.", multiprocess_mode="livesum"
)
_ERRORS = Counter("foreview_errors_total", "Requests refused, by cause.", ["cause"])
ERRORS = {cause: _ERRORS.labels(cause.name) for cause in Cause}
DEGRADED = Counter("foreview_degraded_total", "Posts answered without their session's history.")
STREAMS = Gauge("foreview_streams", "Open WebSockets.", multiprocess_mode="livesum")

MODEL = Gauge(
    "foreview_model_info",
    "1 for each model that is serving, with the device that it runs on.",
    ["model", "preset", "device", "role"],
    multiprocess_mode="livemax",
)
REDIS_UP = Gauge(
    "foreview_redis_up",
    "0 while Redis does not answer; 1 otherwise, and without Redis.",
    multiprocess_mode="livemin",
)
CPU_SECONDS = Counter("foreview_cpu_seconds_total", "CPU time of the workers.")
WORKERS = Gauge("foreview_workers", "Worker processes.", multiprocess_mode="livesum")

_CACHE_BYTES = Gauge(
    "foreview_cache_bytes", "The size of each cache.", ["cache"], multiprocess_mode="livesum"
)
_CACHE_LOADS = Counter("foreview_cache_loads_total", "Misses of each cache.", ["cache"])
CACHE_BYTES = {cache: _CACHE_BYTES.labels(cache) for cache in ("saliency", "tilings")}
CACHE_LOADS = {cache: _CACHE_LOADS.labels(cache) for cache in CACHE_BYTES}
LOOKS = Counter("foreview_audience_looks_total", "Seconds of viewing added to audience maps.")
DROPPED_LOOKS = Counter(
    "foreview_audience_looks_dropped_total", "Looks lost because too many waited for the database."
)
_FAILURES = Counter("foreview_task_failures_total", "Background work that failed.", ["task"])
FAILURES = {
    task: _FAILURES.labels(task) for task in ("learn", "save", "load", "evict", "model", "record")
}

HORIZONS_S, PREDICTORS = (1, 3, 5), ("model", "still")
_LIVE_ERROR = Histogram(
    "foreview_live_error_degrees",
    "For a sample of predictions, the angle to where the head then went.",
    ["predictor", "horizon_s", "role"],
    buckets=(5, 10, 20, 45, 90),
)
_LIVE_HITS = Counter(
    "foreview_live_hits_total",
    "Of that sample, the predictions that named the right centre tile of 16×9.",
    ["predictor", "horizon_s", "role"],
)
LIVE_ERROR = {key: _LIVE_ERROR.labels(*key) for key in product(PREDICTORS, HORIZONS_S, ROLES)}
LIVE_HITS = {key: _LIVE_HITS.labels(*key) for key in product(PREDICTORS, HORIZONS_S, ROLES)}


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)
