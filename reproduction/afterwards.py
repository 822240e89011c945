"""Two other fits of the cutoff's slope on `pointer`, from the published depths. Both were chosen after the result."""

import pandas as pd
from lookups import lines_of
from publish import CONCLUSIONS, ROOT

from hopdepth.depth import depth_slope
from hopdepth.stories import Story, read_stories
from hopdepth.tables import write_csv

FOLDER, SEED = ROOT / "results/reference" / CONCLUSIONS, 1


def distance(story: Story) -> int:
    """How many lines back the asked line points."""
    lines, asked = lines_of(story), story.prompt.split()[-2]
    return list(lines).index(asked) - list(lines).index(lines[asked])


def other_fits() -> pd.DataFrame:
    stories = pd.DataFrame(
        {"story_id": story.id, "cluster": story.details["twin"], "distance": distance(story)}
        for story in read_stories(FOLDER / "weights/gpt2-lora-pointer-seed1/stories.jsonl")
    )
    depths = pd.read_csv(FOLDER / "story_depths.csv").query("task == 'pointer' and cutoff > 0").merge(stories)
    rows = []
    for (model, seed), table in depths.assign(depth=depths.cutoff, twin=depths.cluster).groupby(["model", "seed"]):
        fits = {
            "as planned": depth_slope(table, seed=SEED, beside=["twin"]),
            "with the distance": depth_slope(table, seed=SEED, beside=["twin", "distance"]),
            "without 5 hops": depth_slope(table[table.hops < 5], seed=SEED, beside=["twin"]),
        }
        rows += [[model, seed, name, fit.slope, fit.low, fit.high] for name, fit in fits.items()]
    return pd.DataFrame(rows, columns=["model", "seed", "fit", "slope", "low", "high"])


if __name__ == "__main__":
    write_csv(FOLDER / "other_fits.csv", other_fits())
