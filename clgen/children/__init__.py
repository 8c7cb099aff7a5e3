"""Child processes, for work that may crash or hang, or that a driver will not do in parallel."""
