"""Matrix fragments."""

OPS: list = []
ATTRIBUTES: list = []
