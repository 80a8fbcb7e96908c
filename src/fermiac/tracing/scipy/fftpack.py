"""`scipy.fftpack`."""

from fermiac.tracing.complex.fourier import register

register("scipy.fftpack")
