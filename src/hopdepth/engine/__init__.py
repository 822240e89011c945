"""Forward passes: the model's own, and a packed one that computes no token twice."""
