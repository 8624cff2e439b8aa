"""From users' arrays to the pictures that methods see, and from scores back to labels."""
