"""Score a method on a labelled folder."""
