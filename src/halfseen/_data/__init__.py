"""From users' files and tables to a design matrix."""
