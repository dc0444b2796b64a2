"""Renames and merges in an unmodified Honcho."""
