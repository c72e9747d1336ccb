"""Searching the training posts, for an answer's sources and for the baselines that read."""
