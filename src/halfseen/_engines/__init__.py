"""The linear, tree and basis-function engines, and their objectives."""
