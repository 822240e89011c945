"""The plan of a run: which jobs there are, what each is called, and what it needs."""
