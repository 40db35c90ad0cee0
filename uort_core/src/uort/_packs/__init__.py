"""Defines what a pack is, knows which packs exist, and finds and loads the installed ones.

Start with `contract.py` for what a pack provides, and `registry.py` for how the core uses it.
"""
