"""Reading what UORT must know about an ONNX model, without the heavy `onnx` package."""
