"""The types that every other part shares. They need NumPy alone."""
