"""The input layer: users' tables and vectors in, plain checked arrays out."""
