"""Finds out whether a provider is right, and faster, on a model.

Start with `monitor.py`. `schedule.py` picks the calls to check, `admission.py` judges one against
the CPU session of `reference.py`, and `timing.py` races the two.
"""
