"""Whether a family story's answer follows from its text."""
