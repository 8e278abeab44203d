"""What the service tells of itself: metrics, logs, live accuracy and recordings."""
