"""The parts of "Segment from examples": what to learn from, what to segment, and how."""
