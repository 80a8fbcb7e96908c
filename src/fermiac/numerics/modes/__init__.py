"""Before sampling: where the density is finite, where its modes are, and how wide."""
