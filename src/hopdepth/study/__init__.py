"""What the workflow needs around the analyses: settings, names, the plan of a run, and kept work."""
