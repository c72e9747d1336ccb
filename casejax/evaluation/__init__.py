"""Scores, calibration and other analyses of finished models."""
