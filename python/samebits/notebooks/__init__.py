"""Runs a notebook that is given as a target."""
