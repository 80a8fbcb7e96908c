"""The user's function, once: how it is called, checked and budgeted, and its parameters."""
