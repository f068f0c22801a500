"""Users' files: reading their columns, whole or in blocks, and writing tables."""
