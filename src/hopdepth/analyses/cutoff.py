"""What a conclusion needs beside the lens: the cutoff, the probe, and what else is known of each story."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import Analysis
from hopdepth.analyses.crossings import depth_table, stays_from
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config
from hopdepth.tasks import Story
from hopdepth.tasks.registry import task_of

_MOST_SCRAMBLED = 200


def run(model: Any, stories: Sequence[Story], folder: Path, *, seed: int) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.cached import layer_tables

    tables = layer_tables(model, stories, ("cutoff", "probe"), seed=seed)
    return [tables["cutoff"], tables["probe"], reading(model, stories, seed=seed)]


def reading(model: Any, stories: Sequence[Story], *, seed: int) -> pd.DataFrame:
    """Each story's length in `tokens`, and for some, whether the model is right with their names `scrambled`."""
    from hopdepth.analyses.passes.cached import top_candidates
    from hopdepth.prompts.answers import encode_stories

    lengths, task = map(len, encode_stories(model, stories).prompts), task_of(stories)
    table = pd.DataFrame({"story_id": [story.id for story in stories], "tokens": list(lengths)})
    sample = stories[:: -(-len(stories) // _MOST_SCRAMBLED)]
    changed = [one for story in sample if (one := task.scrambled(story, seed=seed))]
    right = dict(
        zip((one.id for one in changed), top_candidates(model, changed).tolist() if changed else (), strict=True)
    )
    return table.assign(scrambled=table.story_id.map(right).astype("boolean"))


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    again = (size.layers + 1) * (size.token_flops / 2 + size.head_flops)
    return sum(group.count * (1.5 * group.tokens * size.token_flops + again) for group in groups)


def right_from(table: pd.DataFrame) -> pd.DataFrame:
    """The layer from which the answer stays right. NaN where there is no probe."""
    depth = stays_from(table, table.right.fillna(False).astype(bool))
    return depth_table(table, depth.where(table.right.notna().groupby(table.story_id).all()))


ANALYSIS = Analysis("cutoff", "stories", ("cutoff", "probe", "reading"), run, flops, ("seed",))
