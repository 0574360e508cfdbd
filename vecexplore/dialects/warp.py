"""Warp regions."""

OPS: list = []
