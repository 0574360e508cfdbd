"""From linalg to per-thread vectors."""
