"""Geometry, features, the network and the predictor: all that training and serving share."""

from pathlib import Path

SHIPPED_MODEL = Path(__file__).with_name("realtime.onnx")
