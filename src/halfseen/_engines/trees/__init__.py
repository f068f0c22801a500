"""The tree engine: binning, a histogram grower, boosting and honest forests."""
