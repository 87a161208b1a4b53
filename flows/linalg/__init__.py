"""Flows on matrices."""
