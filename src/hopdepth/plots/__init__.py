"""The figures, drawn from result tables alone."""
