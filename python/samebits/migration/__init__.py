"""Keeps the stored files of earlier releases usable. An ordinary audit loads none of this."""
