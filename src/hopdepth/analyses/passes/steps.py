"""How few rounds a story's answer survives, when the blocks of each round run side by side.

Trying every schedule on every story would take far too long. So a few stories, the scouts, find the windows that they
cannot bear. From those come a ladder of schedules, one for each number of rounds, which all stories then run.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd

from hopdepth.analyses.chunks import batches, resumable
from hopdepth.analyses.leads import Flags, Floats, Ints, is_noise
from hopdepth.analyses.passes.trial import STORIES_IN_A_CHUNK, Trial
from hopdepth.analyses.schedules import Schedule, Window, harmful_windows, ladder, rounds_of, shortest_schedule, spelt
from hopdepth.analyses.steps import FEWEST_SCOUTS, SCOUTS
from hopdepth.engine.run import run
from hopdepth.engine.sites import Read, Run, side_by_side
from hopdepth.tasks.levels import level_numbers

_BORNE, _KEPT, _UNTOUCHED = 0.1, 0.8, 0.02  # shares of a scout's lead


def steps_tables(trial: Trial) -> list[pd.DataFrame]:
    """Each story's result for each number of rounds, and each scout's for each window."""
    if "reading" in trial.tables and trial.is_guessing:  # no conclusion would use them
        unmeasured = trial.by_layer(range(len(trial.stories))).assign(right=pd.NA).astype({"right": "boolean"})
        return [unmeasured, _windows(trial, np.empty(0, np.int64), [])]
    search, layers = _Search(trial), trial.model.layers
    harmful = harmful_windows(len(search.scouts), layers, search.bears)
    rungs = ladder([window for own in harmful for window in own], layers)
    scouted = search.scouts_steps(rungs)
    # A rung that hardly a scout reaches is not run, and counts as failed.
    few = len(search.scouts) < SCOUTS
    rungs = rungs if few else rungs[np.sort(scouted)[1] - 1 :]
    shortcuts = search.shortcuts([shortest_schedule(own, layers) for own in harmful], scouted)
    return [search.table(rungs, shortcuts), _windows(trial, search.scouts, harmful)]


class _Search:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.choices, self.contests = trial, trial.choices, trial.choices.contests
        self.rows, self.calls, self.intact = trial.scoring.rows, count(), trial.intact_logits
        self.preferences = self.contests.preferences(self.intact)
        self.lead = self.contests.lead(self.intact - self.preferences)
        self.levels = level_numbers(trial.stories.table.difficulty)
        known = pd.Series(self.levels)[(self.lead > 0) & (self.contests.lead(self.intact) > 0)]
        known = known.sample(frac=1, random_state=np.random.default_rng(trial.seed))
        turn = known.groupby(known).cumcount().sort_values(kind="stable")
        self.scouts: Ints = np.sort(turn.index[: max(SCOUTS, (turn < FEWEST_SCOUTS).sum())].to_numpy())

    def logits(self, stories: Ints, schedules: Sequence[Sequence[Schedule]]) -> Floats:
        """[schedule, contest, slot] for these stories, each under as many schedules of its own."""
        model, own = self.trial.model, dict(zip(stories, schedules, strict=True))
        chosen = np.flatnonzero(np.isin(self.contests.story, stories)).tolist()
        if not (chosen and schedules[0]):
            return np.empty((0, len(chosen), self.intact.shape[1]))

        def compute(contests: Sequence[int]) -> list[pd.DataFrame]:
            runs = [
                Run(number, [edit for window in schedule for edit in side_by_side(*window)])
                for number, contest in enumerate(contests)
                for schedule in own[self.contests.story[contest]]
            ]
            (states,) = run(model, [self.rows[self.choices.rows[one]] for one in contests], [Read(model.layers)], runs)
            logits = self.choices.logits(np.repeat(contests, len(schedules[0])), states)
            return [pd.DataFrame(logits).rename(columns=str)]

        # Prompts that begin alike share their work.
        order = sorted(chosen, key=lambda contest: self.rows[self.choices.rows[contest]])
        call = next(self.calls)
        folder, unit = self.trial.folder and self.trial.folder / "steps" / str(call), "stories for the steps"
        if len(stories) < len(self.lead):
            unit = f"scouts in round {call + 1} of at most {2 * model.layers} before the steps"
        (found,) = resumable(folder, batches(order, STORIES_IN_A_CHUNK // 2), compute, unit)
        return found.to_numpy().reshape(len(order), len(schedules[0]), -1)[np.argsort(order)].transpose(1, 0, 2)

    def kept(self, stories: Ints, schedules: Sequence[Schedule]) -> Floats:
        """The share of each story's lead that is left under a schedule of its own."""
        (logits,), (contests, own) = self.logits(stories, [[one] for one in schedules]), self.contests.of(stories)
        return contests.lead(logits - self.preferences[own]) / self.lead[stories]

    def bears(self, windows: dict[int, Window]) -> Flags:
        return self.kept(self.scouts[list(windows)], [(window,) for window in windows.values()]) > _BORNE

    def scouts_steps(self, rungs: list[Schedule]) -> Ints:
        (contests, own), steps = self.contests.of(self.scouts), np.ones(len(self.scouts), np.int64)
        for rounds, logits in enumerate(self.logits(self.scouts, [rungs] * len(self.scouts)), start=1):
            steps[~contests.holds(logits, self.intact[own])] = rounds + 1
        return steps

    def shortcuts(self, own: list[Schedule], steps: Ints) -> list[Schedule]:
        """Schedules that serve some stories in fewer rounds than the ladder, whose cuts suit others."""
        layers, votes = self.trial.model.layers, Counter[Schedule]()
        if shorter := [number for number, one in enumerate(own) if rounds_of(one, layers) < steps[number]]:
            for number, kept in zip(shorter, self.kept(self.scouts[shorter], [own[n] for n in shorter]), strict=True):
                votes[own[number]] += int(kept >= _KEPT) + int(abs(kept - 1) <= _UNTOUCHED)
        return [schedule for schedule, times in votes.most_common(layers) if times >= 2]

    def table(self, rungs: list[Schedule], shortcuts: list[Schedule]) -> pd.DataFrame:
        contests, layers, stories = self.contests, self.trial.model.layers, np.arange(len(self.lead))
        found = self.logits(stories, [[*rungs, *shortcuts]] * len(stories))
        tried = [*found[: len(rungs)], self.intact]
        leads, lowest = contests.columns(tried), layers - len(rungs)
        right = np.zeros((len(stories), layers + 1), bool)
        for rounds, (logits, after) in enumerate(zip(tried, leads["mean_lead"].T, strict=True), start=lowest):
            right[:, rounds] = contests.holds(logits, self.intact) | is_noise(
                leads["mean_lead"][:, -1], after, self.levels
            )
        for schedule, logits in zip(shortcuts, found[len(rungs) :], strict=True):
            right[contests.keeps_half(logits, self.intact), rounds_of(schedule, layers) :] = True
        right[(leads["lead"][:, -1] <= 0) | ~contests.holds(self.intact, self.intact)] = False
        padded = {
            name: np.pad(one, ((0, 0), (lowest, 0)), constant_values=np.nan).ravel() for name, one in leads.items()
        }
        table = self.trial.by_layer(range(len(stories))).assign(right=right.ravel(), **padded)
        return table.assign(side_by_side=table.layer.map(dict(enumerate(map(spelt, rungs), lowest))).astype("string"))


def _windows(trial: Trial, scouts: Ints, harmful: list[list[Window]]) -> pd.DataFrame:
    """A window is harmful if it holds one that is."""
    layers, names = trial.model.layers, trial.stories.table.index
    rows = [
        (names[scout], first, last, any(first <= start and end <= last for start, end in own))
        for scout, own in zip(scouts, harmful, strict=True)
        for first in range(1, layers)
        for last in range(first + 1, layers + 1)
    ]
    kinds = {"story_id": names.dtype, "first": int, "last": int, "harmful": bool}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
