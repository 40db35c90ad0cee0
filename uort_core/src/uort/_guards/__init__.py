"""Decides before anything runs which nodes a provider may take, and on which inputs.

Start with `guards.screen`. It analyses a model once (`screening.py`, on `_model/analysis/`), and
returns a guard (`limits.py`) that tests each call's inputs in microseconds.
"""
