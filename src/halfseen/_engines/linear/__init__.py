"""The linear engine: a design matrix, one solver, and penalties chosen from the data."""
