"""CMMST in torch. Only training imports this package; the service runs its ONNX export."""
