"""Plain values that every other part shares: dtypes, layouts, element expressions, plans and device limits."""
