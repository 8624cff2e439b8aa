"""Objects in labels: splitting them, following them through planes, and measuring them."""
