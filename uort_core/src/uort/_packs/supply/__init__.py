"""Knows how to get packs: which hardware wants one, where it is, and the command to install it.

Anyone could publish a package under one of UORT's names, so no command made here lets an
installer look one up. Nothing here imports `onnxruntime` or a pack.
"""
