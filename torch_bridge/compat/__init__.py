"""Replacements for parts of torch that a device in Python cannot supply or choose. Each module gives its reason."""
