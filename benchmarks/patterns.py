"""Chooses names by the shell patterns on a command line."""

import argparse
import fnmatch
from collections.abc import Collection, Sequence


def names_matching(parser: argparse.ArgumentParser, patterns: Sequence[str], known: Collection[str]) -> list[str]:
    """Each once, in the patterns' order. A pattern that matches nothing is a usage error."""
    matches = {pattern: fnmatch.filter(known, pattern) for pattern in patterns}
    if unknown := [pattern for pattern, names in matches.items() if not names]:
        parser.error(f"nothing matches {', '.join(unknown)}")
    return list(dict.fromkeys(name for names in matches.values() for name in names))
