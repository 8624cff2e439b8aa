"""Segment or measure many files, here or on a cluster."""
