"""Family stories: generating and reading them."""

from hopdepth.stories.generate import generate_stories
from hopdepth.tasks import Story, read_stories

__all__ = ["Story", "generate_stories", "read_stories"]
