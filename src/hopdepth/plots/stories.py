"""A 2-hop and a 5-hop story."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure

from hopdepth.plots.data import Spec
from hopdepth.plots.page import page
from hopdepth.plots.style import hop_colour
from hopdepth.stories.generate import generate_stories
from hopdepth.stories.relations import RELATION
from hopdepth.tasks import Story


def table(spec: Spec) -> pd.DataFrame:
    chosen = [max(generate_stories(hops, 100, seed=spec["seed"]), key=_plainness) for hops in (2, 5)]
    return pd.DataFrame({"id": s.id, "hops": s.hops, "prompt": s.prompt, "answer": s.answer} for s in chosen)


def _plainness(story: Story) -> tuple[bool, bool]:
    """Links to children and siblings alone cannot involve one of the generator's unsound rules."""
    relations = {RELATION[word] for word in story.details["relations"]}
    return relations == {"child", "sibling"}, len(set(story.details["people"])) > story.hops


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    caption = "Each sentence is one hop, and the model must give the next word. n = 2 stories of the test split."
    figure = page(spec, caption, 6.5, 1.9)
    for axes, story in zip(figure.subplots(2, 1), data.itertuples(), strict=True):
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"{story.hops} hops", loc="left", fontweight="bold")
        axes.spines["bottom"].set_visible(False)
        axes.spines["left"].set(color=hop_colour(story.hops), linewidth=4)
        text = axes.text(0.02, 0.95, textwrap.fill(story.prompt + " …", 95), va="top", fontsize=8.5)
        axes.annotate(f"Answer: {story.answer}", (0, -0.2), xycoords=text, va="top", fontsize=8.5, style="italic")
    return figure
