"""What Curth et al. 2026 report: the seven observations, and Tables 1 and 2."""
