"""A `SessionSpec` goes in and a running model comes out, in this process or in a worker."""
