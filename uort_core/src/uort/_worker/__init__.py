"""Child processes, and the channel that carries tensors to and from them."""
