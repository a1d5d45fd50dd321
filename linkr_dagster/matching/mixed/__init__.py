"""Tables that mix people and organisations, in which each kind has its own scorer."""
