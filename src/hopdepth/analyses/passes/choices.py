"""The logits of each story's answer and of its strongest rivals, wherever they part."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from hopdepth.analyses.leads import FEWEST_SEEN, Contests, Floats, Ints
from hopdepth.engine.model import Model
from hopdepth.prompts.answers import ELSEWHERE, STOP, Scoring, Step

_MOST_RIVALS = 19
_EMPTY = ELSEWHERE


@dataclass(frozen=True)
class Choices:
    model: Model
    contests: Contests
    rows: Ints  # of the scoring, one for each contest
    steps: list[Step]
    tokens: Ints  # [contest, slot]

    @classmethod
    def of(cls, model: Model, scoring: Scoring, last_states: Tensor) -> "Choices":
        """Rivals that are no story's answer are left out where there are others, as their preference is unknown."""
        every = [step for judging in scoring.judgings for step in judging.steps]
        rows = np.flatnonzero([step.token != ELSEWHERE and len(step.choices) + step.may_stop > 1 for step in every])
        steps, answers = [every[row] for row in rows], defaultdict[tuple[int, ...], Counter[int]](Counter)
        for step in steps:
            answers[step.before][step.token] += 1
        common = cache(lambda before: [token for token, count in answers[before].items() if count >= FEWEST_SEEN])
        tokens = np.full((len(rows), 1 + _MOST_RIVALS), _EMPTY)
        for start in range(0, len(rows), model.most_read_out):
            some, logits = slice(start, start + model.most_read_out), None
            for number, step in enumerate(steps[some]):
                rivals = np.append(step.choices, [STOP] * step.may_stop).astype(np.int64)
                rivals = rivals[rivals != step.token]
                rivals = known if len(known := rivals[np.isin(rivals, common(step.before))]) else rivals
                if len(rivals) > _MOST_RIVALS:
                    if logits is None:
                        logits = model.logits(last_states[rows[some]].to(model.device)).cpu().numpy()
                    strength = np.where(rivals == STOP, np.inf, logits[number, rivals])
                    rivals = rivals[np.argsort(-strength, kind="stable")[:_MOST_RIVALS]]
                tokens[start + number, : 1 + len(rivals)] = [step.token, *rivals]
        tokens = tokens[:, (tokens != _EMPTY).any(0)]
        place = np.array([*map({before: n for n, before in enumerate(answers)}.get, (one.before for one in steps))])
        names = np.where(tokens == _EMPTY, -1, place[:, None] * (model.vocabulary + 1) + tokens + 1)
        story = np.repeat(np.arange(len(scoring.prompts)), scoring.counts)[rows]
        return cls(model, Contests(story, names), rows, steps, tokens)

    def logits(self, contests: Ints, states: Tensor) -> Floats:
        """[contest, slot], from a last state for each of these contests."""
        model, found, size = self.model, [], self.model.most_read_out
        for start in range(0, len(contests), size):
            some, own = contests[start : start + size], states[start : start + size].to(model.device)
            tokens = torch.as_tensor(self.tokens[some], device=model.device)
            logits = model.token_logits(own, tokens.clamp(min=0))
            if stopping := (tokens == STOP).any(1).nonzero()[:, 0].tolist():
                others = model.logits(own[stopping])  # any token by which no candidate goes on stands for stopping
                for row, number in zip(others, stopping, strict=True):
                    row[self.steps[some[number]].choices] = -torch.inf
                logits[tokens == STOP] = others.logsumexp(-1)
            found.append(model.require_finite(logits).cpu())
        return torch.cat(found).double().numpy()
