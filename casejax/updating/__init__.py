"""Adding posts to a finished run, without its data and without changing the weights that it has."""
