"""Is this provider right, and faster, for this model? Guards, comparison and timing."""
