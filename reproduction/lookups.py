"""Where a model that solves `pointer` does each lookup: the routes of its longest chains, link by link."""

import argparse
import json
import re
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pandas as pd
from publish import CONCLUSIONS, ROOT

from hopdepth.depth import route
from hopdepth.models import load_model
from hopdepth.plots.kinds.route import summarised
from hopdepth.plots.render import save
from hopdepth.plots.style import theme
from hopdepth.stories import read_stories
from hopdepth.tables import write_csv
from hopdepth.tasks.task import Wording

PAIRS = 10  # for each hop count, and for each link


def places(tokens: list[str]) -> list[str]:
    """For each token: the link of the asked chain whose line it is in, counted from the colour, or what else it is."""
    text = "".join(tokens)
    lines = {found[1]: found for found in re.finditer(r" (\w+) = (\w+)\.", text)}
    chain = [text.split()[-2]]
    while lines[chain[0]][2] in lines:
        chain.insert(0, lines[chain[0]][2])
    links = {
        end: f"link {link}"
        for link, name in enumerate(chain, 1)
        for end in range(lines[name].start() + 1, lines[name].end() + 1)
    }
    return [links.get(end, "question" if end == len(text) else "elsewhere") for end in accumulate(map(len, tokens))]


def hand_overs(pairs: pd.DataFrame, edges: pd.DataFrame) -> pd.DataFrame:
    """For each rewired link, the share of its routes in which a layer's heads take the change from line to line."""
    edges = edges[edges.receiver.str.fullmatch(r".*\.[qkv]") & (edges.recovery > 0.1)].merge(pairs, on="pair_id")
    named = [places(json.loads(tokens)) for tokens in edges.tokens]
    for column, position in (("origin", "sender_position"), ("destination", "position")):
        edges[column] = [own[place] for own, place in zip(named, edges[position], strict=True)]
    keys = ["link", "layer", "input", "origin", "destination"]
    counts = edges.assign(input=edges.receiver.str[-1]).groupby(keys).pair_id.nunique().rename("routes").reset_index()
    return counts.assign(share=counts.routes / counts.link.map(pairs.groupby("link").size()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the weights")
    parser.add_argument("--to", default=ROOT / "results/reference" / CONCLUSIONS, type=Path)
    args = parser.parse_args()
    model, stories = load_model(args.folder), read_stories(args.folder / "stories.jsonl")
    hops = int(max(story.hops for story in stories))
    by_hops = route(model, stories, pairs=PAIRS)
    write_csv(args.to / "routes.csv", by_hops.summary)
    found = route(model, [story for story in stories if story.hops == hops], pairs=PAIRS * hops)
    write_csv(args.to / "lookups.csv", hand_overs(found.pairs, found.edges))
    pairs = found.pairs.assign(hops=found.pairs.link)
    summary = summarised(pairs)
    title = f"The route of each link of a {hops}-hop chain, counted from the colour"
    spec = replace(found.spec, title=title, wording=Wording(level="Link {}"))
    with theme():
        save(replace(found, pairs=pairs, summary=summary, spec=spec).plot(), [args.to / "lookups.png"], dpi=110)


if __name__ == "__main__":
    main()
