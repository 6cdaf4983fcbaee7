"""Runs exported policies with ONNX Runtime, without torch."""
