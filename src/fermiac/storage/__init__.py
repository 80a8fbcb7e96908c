"""Draws on disk, as Zarr in ArviZ's layout. docs/stored-runs.md specifies the format."""
