"""The learned matcher for people: Fellegi-Sunter odds, weighed against those of relatives."""
