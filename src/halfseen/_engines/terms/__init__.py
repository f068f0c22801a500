"""The terms engine: a Bayesian average over sparse sums of lines, bends, steps and their pairs."""
