"""What all scorers share: the interfaces, encoding, blocking and model wrappers."""
