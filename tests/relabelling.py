"""Trying the rule on other labels or depths, without running a model again."""

from dataclasses import replace


def with_stories(measured, stories):
    return replace(measured, skill=replace(measured.skill, stories=stories))


def with_columns(measured, **columns):
    """The same depths, of stories that are otherwise."""
    return with_stories(measured, measured.stories.assign(**columns))


def with_depths(measured, **measures):
    """Each is one number, or has one for each story."""
    depths = measured.depths.copy()
    for name, depth in measures.items():
        depths.loc[depths.measure == name, "depth"] = depth
    return replace(measured, depths=depths)
