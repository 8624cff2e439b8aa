"""Objects in labels: splitting and joining them, following them in time, and measuring them."""
