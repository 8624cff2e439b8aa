"""The types that every other part shares. They need no file, network or window."""
