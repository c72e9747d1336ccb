"""Plumbing: atomic writes and checksums, parallel maps, progress."""
