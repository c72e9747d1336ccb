"""Scores, calibration, comparisons and other analyses of trained models."""
