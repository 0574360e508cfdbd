"""The process that runs compiled code. Nothing in here may import xDSL."""
