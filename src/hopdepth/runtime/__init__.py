"""Plumbing for runs: files, digests, locks, progress and the machine."""
