"""Predictions, hand edits and states: in memory, and in one kind of folder on disk."""
