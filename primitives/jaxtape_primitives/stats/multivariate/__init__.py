"""Distributions of vectors and matrices. Leading axes broadcast."""
