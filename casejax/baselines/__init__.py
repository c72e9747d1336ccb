"""The systems that the paper compares CASE with. Each is a kind of encoder, named in `casejax.systems`."""
