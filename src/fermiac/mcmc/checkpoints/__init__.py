"""Runs that are kept on a disk as they go, and resume from it.

A run is a function of its seed, so resuming replays its set-up and warm-up, with the results of
slow calls read back from a journal. That rebuilds the tuned sampler. Whatever sampling has changed
in it since is then put back from a snapshot. No method has any code for this.
"""
