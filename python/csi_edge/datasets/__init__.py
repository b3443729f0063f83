"""Labelled recordings: finding them, decoding them once, and cutting them into examples."""
