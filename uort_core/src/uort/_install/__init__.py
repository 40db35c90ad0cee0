"""What is installed, what could be, and the plans for pip and uv that lead from one to the other.

Anyone could publish a package under one of UORT's names, so nothing here lets an installer look
one up unless the user says so. Nothing here imports `onnxruntime` or a pack.
"""
