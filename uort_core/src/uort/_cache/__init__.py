"""What UORT remembers between processes: verdicts, tuning records and compiled models."""
