"""The Monte Carlo methods. None knows which back end runs it."""
