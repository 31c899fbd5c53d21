"""Fitted models in forms that run without Python: SQL and ONNX."""
