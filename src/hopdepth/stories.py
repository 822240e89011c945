"""Generating family stories, and reading stories from a file."""

from hopdepth.family.generate import generate_stories
from hopdepth.reading.stories import read_stories
from hopdepth.tasks import Story

__all__ = ["Story", "generate_stories", "read_stories"]
