"""Encoders: each is its weights and the collator that lays out its input."""
