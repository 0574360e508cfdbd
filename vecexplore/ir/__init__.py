"""Text to module and back, source locations, and the tools to build and query IR."""
