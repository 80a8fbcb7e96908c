"""Non-reversible parallel tempering, for densities with several modes."""
