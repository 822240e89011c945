"""Graded tasks that small pretrained models solve."""
