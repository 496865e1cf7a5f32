"""Basis-function unfolding: bases, cells, solution and covariance."""
