"""Threads, blocks of rows, and Dask."""
