"""Evidence that two columns of different sources hold the same attribute."""
