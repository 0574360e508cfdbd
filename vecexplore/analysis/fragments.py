"""Layouts."""


def layout_of(recording, value, trip, plain):
    return None
