"""What happens at `import onnxruntime`. Everything imported here counts against that import."""

EXEC_VARIABLE = "UORT_EXEC"
"""Set by `uort exec`, to the folder in which its programs report."""
