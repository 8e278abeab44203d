"""What a client may ask of the service. The table in docs/api.md states the same."""

BODY_BYTES = 128 * 1024
POSES = 512
WINDOWS = 64
QUALITIES = 16
BITRATE = 1e12
SEGMENT_BYTES = 1e12
REPLY_VALUES = 10_000
SESSION_ID_LENGTH = 128
FOV_DEG = (1, 170)
RATE = 16
# Seconds, on either clock. Epoch times fit, and a float still resolves a fraction of a frame.
TIME_S = 1e12
# Longer than a proxy's usual minute, so that it is never we who close as it sends.
IDLE_S = 75
UPLOAD_BYTES = 64 * 1024 * 1024
