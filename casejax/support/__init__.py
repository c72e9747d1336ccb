"""Plumbing: atomic writes and checksums, remote files, parallel maps, progress."""
