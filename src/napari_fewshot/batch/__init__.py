"""Segment many files into a folder, here or on a cluster."""
