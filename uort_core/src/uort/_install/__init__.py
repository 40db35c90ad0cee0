"""The plans for pip and uv that lead from what is installed to what should be, and their execution.

Anyone could publish a package under one of UORT's names, so nothing here lets an installer look
one up unless the user says so. Nothing here imports `onnxruntime` or a pack.
"""
