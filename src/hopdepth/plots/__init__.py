"""The figures. Each kind's module has `table(spec)`, the data to draw, and `draw(data, spec)`."""
