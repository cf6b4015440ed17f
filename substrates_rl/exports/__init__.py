"""`export`: a population as ONNX, for use without this package."""
