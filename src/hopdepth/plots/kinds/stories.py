"""Example stories: one of 2 hops and one of 5, or else the easiest and the hardest."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure

from hopdepth.plots.data import Spec
from hopdepth.plots.page import page
from hopdepth.plots.style import hop_colour, legible
from hopdepth.tasks.records import Story, load_stories

_SOUND_WORDS = {"son", "daughter", "brother", "sister"}  # no unsound rule joins these alone
_MOST_LINES = 20


def table(spec: Spec) -> pd.DataFrame:
    stories = load_stories(spec.files[0])
    levels = {story.hops for story in stories}
    shown = {2, 5} if {2, 5} <= levels else {min(levels), max(levels)}
    chosen = [max((story for story in stories if story.hops == hops), key=_plainness) for hops in sorted(shown)]
    return pd.DataFrame({"id": s.id, "hops": s.hops, "prompt": s.prompt, "answer": s.answer} for s in chosen)


def _plainness(story: Story) -> tuple[int, int]:
    words = story.details.get("relations", [])
    return sum(word in _SOUND_WORDS for word in words), len(set(words))


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    texts = [textwrap.wrap(legible(prompt) + " …", 90, max_lines=_MOST_LINES) for prompt in data.prompt]
    heights = [0.15 * len(lines) + 0.3 for lines in texts]
    caption = f"The model must give the next word. n = {len(data)} of the test stories."
    figure = page(spec, caption, 6.5, sum(heights) + 0.3 * len(data))
    panels = figure.subplots(len(data), height_ratios=heights, squeeze=False)[:, 0]
    for axes, story, lines in zip(panels, data.itertuples(), texts, strict=True):
        axes.set(xticks=[], yticks=[])
        axes.set_title(spec.level(story.hops), loc="left", fontweight="bold")
        axes.spines["bottom"].set_visible(False)
        axes.spines["left"].set(color=hop_colour(spec.binned(data).hops[story.Index], spec), linewidth=4)
        text = axes.text(0.02, 0.97, "\n".join(lines), va="top", fontsize=8.5)
        axes.annotate(
            f"Answer: {legible(story.answer)}", (0, 0), (0, -4), text, "offset points", va="top", style="italic"
        )
    return figure
