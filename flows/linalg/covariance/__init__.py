"""Covariance by the tiles of one triangle."""
