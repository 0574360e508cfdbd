"""Passes."""

FAMILIES: list = []
