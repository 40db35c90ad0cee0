"""The version of every one of UORT's distributions. Their builds read it from here."""

__version__ = "0.2.0"
