"""`uort doctor`: finds what works on this machine, what does not, and the command that fixes it.

Start with `diagnosis.diagnose`. Nothing here imports `onnxruntime` or a pack, except `inspector`,
which runs in a child process.
"""
