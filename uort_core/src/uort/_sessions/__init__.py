"""Creates sessions, keeps each on the best provider that works, and explains the choice.

Start with `api.py`. `plan.py` orders the providers, `ladder.py` tries one, `chain.py` moves a
session between them, `state.py` holds where it is, and `router.py` takes each call there.
"""
