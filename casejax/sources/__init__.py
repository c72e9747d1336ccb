"""One reader per format, each yielding posts, definitions or questions."""
