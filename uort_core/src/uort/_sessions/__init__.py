"""Planning, creating, checking and explaining sessions."""
