"""UORT's OpenVINO pack: Intel's plugin provider for CPUs, GPUs and NPUs, with its libraries."""
