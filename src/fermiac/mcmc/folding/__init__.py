"""Lets the chains in one mode stand for others: its relabellings, or modes of a like shape."""
