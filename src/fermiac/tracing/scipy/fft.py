"""`scipy.fft`."""

from fermiac.tracing.complex.fourier import register

register("scipy.fft")
