"""NumPy's `Generator`, traced: every lane draws from a stream of its own."""

from fermiac.tracing.random.bits import streams
from fermiac.tracing.random.generator import Generator

__all__ = ["Generator", "streams"]
