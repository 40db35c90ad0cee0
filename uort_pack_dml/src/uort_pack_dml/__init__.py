"""UORT's DirectML pack: the Windows ML build of ONNX Runtime, for any DirectX 12 GPU."""
