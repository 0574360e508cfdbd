"""The explorer: one view a file, over one shared selection."""
