"""From a model's name to a checked `Model`."""
