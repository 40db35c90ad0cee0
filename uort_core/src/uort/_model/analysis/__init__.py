"""What each value in a graph can be, in terms of the inputs: its type, shape and range."""
