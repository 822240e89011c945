"""Where a model that solves `pointer` does each lookup: one line is rewired, and each head is patched in turn."""

import argparse
import re
from pathlib import Path

import pandas as pd
import seaborn as sns
from publish import CONCLUSIONS, ROOT

from hopdepth.models import load_model
from hopdepth.patching import patch_heads
from hopdepth.plots import heat
from hopdepth.plots.data import Spec
from hopdepth.plots.page import page
from hopdepth.plots.render import save
from hopdepth.plots.style import theme
from hopdepth.stories import Story, generate_stories
from hopdepth.tables import write_csv

HOPS, STORIES, SEED = 5, 100, 1
_CLEAR = 1.0  # in logits: a smaller lead would make recovery a ratio of noise


def lines_of(story: Story) -> dict[str, str]:
    return dict(re.findall(r"(\w+) = (\w+)\.", story.prompt))


def chain_of(lines: dict[str, str], name: str) -> list[str]:
    """From its colour to the name."""
    return [*chain_of(lines, lines[name]), name] if name in lines else [name]


def rewired(story: Story, link: int) -> tuple[str, str] | None:
    """The prompt and answer if the line that is `link` hops from the colour points into another chain instead.

    The hops stay the same. The first line gets a colour that the text lacks.
    """
    lines = lines_of(story)
    chain = chain_of(lines, story.prompt.split()[-2])
    name, earlier = chain[link], list(lines)[: list(lines).index(chain[link])]
    others = earlier if link > 1 else [colour for colour in story.candidates if colour not in lines.values()]
    for other in others:
        if len(onward := chain_of(lines, other)) == link and onward[0] != chain[0]:
            return story.prompt.replace(f"{name} = {lines[name]}.", f"{name} = {other}."), onward[0]
    return None


def recoveries(folder: Path) -> pd.DataFrame:
    """Over the pairs in which the model clearly prefers each prompt's own answer."""
    model, tables = load_model(folder), []
    for story in generate_stories([HOPS], 2 * STORIES, seed=SEED, style="pointer")[::2]:  # one of each two twins
        for link in range(1, HOPS + 1):
            if other := rewired(story, link):
                table = patch_heads(model, other[0], story.prompt, answers=[other[1], story.answer])
                if min(table.source_logit_diff[0], -table.target_logit_diff[0]) > _CLEAR:
                    tables.append(table.assign(link=link))
    cells = pd.concat(tables).groupby(["link", "layer", "head"]).recovery
    return cells.agg(recovery="mean", standard_error="sem", pairs="size").reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the weights")
    parser.add_argument("--to", default=ROOT / "results/reference" / CONCLUSIONS, type=Path)
    args = parser.parse_args()
    write_csv(args.to / "lookups.csv", table := recoveries(args.folder))
    colours, top, bottom = heat.recovery_scale(table).values()
    with theme():
        figure = page(Spec("lookups", f"The heads that carry each link of a {HOPS}-hop chain"), "", 8, 2.2)
        for axes, (link, cells) in zip(figure.subplots(1, HOPS, sharey=True), table.groupby("link"), strict=True):
            grid = cells.pivot(index="layer", columns="head", values="recovery")
            sns.heatmap(grid[::-1], ax=axes, cmap=colours, vmin=bottom, vmax=top, cbar=False)
            title = f"Link {link}" + {1: ", to the colour", HOPS: ", the asked line"}.get(link, "")
            axes.set(title=title, xlabel="Head", ylabel="Layer" * (link == 1))
        heat.colour_bar(figure, "Mean recovery", colours, top, bottom=bottom)
        save(figure, [args.to / "lookups.png"], dpi=130)


if __name__ == "__main__":
    main()
