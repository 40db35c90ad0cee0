"""Turns a `SessionSpec` into a running model (a backend), in this process or in a worker.

Start with `factory.Backends.open`. `backend.py` says what a backend offers.
"""
