"""Tokens and entity mentions: one code path for training and for questions."""
