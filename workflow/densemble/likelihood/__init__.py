"""Densities, weights, the Ipopt fit and the bootstrap."""
