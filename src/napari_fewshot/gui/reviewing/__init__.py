"""The parts of "Review and correct"."""
