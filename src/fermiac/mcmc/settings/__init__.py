"""The constants of Markov chain Monte Carlo, with a source or a reason for each."""
