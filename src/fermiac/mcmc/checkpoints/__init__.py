"""Runs that are kept on a disk as they go, and resume from it.

A checkpoint is what the sampler declares as its state (`model/state.py`), committed together with
the draws that led to it. To resume, a new sampler is built and given that state. If it can't be,
the run goes on from its last draws, after a new warm-up. `resuming.py` makes that choice.
"""
