"""What a run hands back, and the diagnostics that judge it."""
