"""Child processes, and the channel that carries tensors to and from them."""

SETUP_VARIABLE = "UORT_WORKER"
FROZEN_MARKER = "--uort-worker"
