"""Local maximisation, from many starts at once."""
