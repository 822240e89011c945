"""A module for each kind of figure. Each has `table(spec)`, the data to draw, and `draw(data, spec)`."""
