"""The search for the fastest correct set-up of a model."""
