"""What works on this machine, what does not, and the command that fixes it.

Nothing here imports `onnxruntime` or a pack, except `inspector`, which runs in a child process.
"""
