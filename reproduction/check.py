"""Work a published conclusion out again from its weights, and fail if it comes out otherwise."""

import argparse
import sys
from pathlib import Path

import pandas as pd

from hopdepth.depth import assess
from hopdepth.errors import HopdepthError
from hopdepth.models import load_model
from hopdepth.settings.files import read_yaml
from hopdepth.stories import read_stories

_ROUNDING = 0.02  # layers a hop: another processor can tip a few stories' near ties


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one of those in results/reference/conclusions/weights/")
    folder = parser.parse_args().folder.resolve()
    about, rows = read_yaml(folder / "published.yaml"), pd.read_csv(folder.parents[2] / "conclusions.csv")
    published = rows.merge(pd.DataFrame([about["row"]])).iloc[0]
    found = assess(load_model(folder), read_stories(folder / "stories.jsonl"), seed=about["seed"])
    slopes = pd.DataFrame({"here": found.slopes.slope})
    slopes["published"] = [published[f"{measure}_slope"] for measure in slopes.index]
    print(found, "", slopes.round(3), "", sep="\n")
    agree = ((slopes.here - slopes.published).abs() <= _ROUNDING) | slopes.isna().all(axis=1)
    if found.conclusion != published.conclusion or not agree.all():
        sys.exit(f"This is not what is published: {published.conclusion}, with the slopes above.")
    print("This is what is published.")


if __name__ == "__main__":
    try:
        main()
    except HopdepthError as error:
        sys.exit(str(error))
