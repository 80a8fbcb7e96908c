"""Integrals, expectations and importance sampling."""
