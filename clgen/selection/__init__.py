"""From a problem to its settings and its plan."""
