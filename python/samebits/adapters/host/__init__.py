"""Adapters for Python itself."""
