"""Stores what UORT remembers between processes: check results, tuning and compiled models."""
