"""Adaptive quadrature, as in QUADPACK (Piessens, de Doncker-Kapenga, Überhuber and Kahaner 1983).

It divides a range just as SciPy does, so it sees the same features of an integrand.
"""
