"""Traces and their stages: running, checking, timing and sweeping. Knows no widget."""
