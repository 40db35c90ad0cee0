"""Where packs come from: the hardware that wants one, its source, and the command that gets it.

Anyone could publish a package under one of UORT's names, so no command made here lets an
installer look one up. Nothing here imports `onnxruntime` or a pack.
"""
