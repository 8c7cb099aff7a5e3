"""Operators that change an image's size: interpolation, padding, folding, grid sampling and pixel shuffles."""
