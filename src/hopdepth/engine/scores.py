"""How well logits give stories' answers, however many tokens those have."""

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.model import Model
from hopdepth.prompts.answers import STOP, Scoring

_FEW_CHOICES = 32


class Scores:
    """Its methods take logits for each row of `scoring`, and give a value for each story."""

    def __init__(self, scoring: Scoring, device: torch.device) -> None:
        steps = [step for own in scoring.steps for step in own]
        widths = np.array([len(step.choices) for step in steps])
        choices = np.zeros((len(steps), widths.max()), np.int64)
        for row, step in zip(choices, steps, strict=True):
            row[: len(step.choices)] = step.choices
        self.choices = torch.as_tensor(choices, device=device)
        self.padding = torch.as_tensor(np.arange(widths.max()) >= widths[:, None], device=device)
        self.token = torch.tensor([step.token for step in steps], device=device)
        self.may_stop = torch.tensor([step.may_stop for step in steps], device=device)
        self.first = torch.as_tensor(scoring.first_rows, device=device)
        self.story = torch.as_tensor(np.repeat(np.arange(len(scoring.steps)), scoring.counts), device=device)

    def among_choices(self, values: Tensor) -> Tensor:
        return values.gather(1, self.choices).masked_fill_(self.padding, -torch.inf)

    def on_top(self, logits: Tensor) -> Tensor:
        """Whether the model itself would write the answer."""
        return self._every(self._greedy(logits.argmax(-1)))

    def top_candidate(self, logits: Tensor) -> Tensor:
        """Whether the answer's branch is on top wherever candidates part. Any other token stands for stopping."""
        right = self._chosen(self.among_choices(logits))
        if self.may_stop.any():
            right = torch.where(self.may_stop, self._greedy(logits.argmax(-1)), right)
        return self._every(right)

    def top_candidate_for(self, model: Model, states: Tensor) -> Tensor:
        """The same from last states, with only the candidates' rows of the head if those will do."""
        if self.may_stop.any() or self.choices.shape[1] > _FEW_CHOICES:
            return self.top_candidate(model.require_finite(model.logits(states)))
        logits = model.require_finite(model.token_logits(states, self.choices))
        return self._every(self._chosen(logits.masked_fill(self.padding, -torch.inf)))

    def log_probability(self, log_p: Tensor) -> Tensor:
        return self._summed(self._of_steps(log_p))

    def share_of_candidates(self, log_p: Tensor) -> Tensor:
        """The answer's probability if the model could write nothing but a candidate."""
        allowed = self.among_choices(log_p).logsumexp(-1).masked_fill_(self.may_stop, 0)
        return self._summed(self._of_steps(log_p) - allowed).exp()

    def _chosen(self, logits_of_choices: Tensor) -> Tensor:
        return self.choices.gather(1, logits_of_choices.argmax(-1, keepdim=True))[:, 0] == self.token

    def _of_steps(self, log_p: Tensor) -> Tensor:
        found = log_p.gather(1, self.token.clamp(min=0)[:, None])[:, 0]
        if (stops := self.token == STOP).any():
            onward = self.choices.where(~self.padding, self.choices[:, :1])[stops]
            found[stops] = log_p[stops].scatter(1, onward, -torch.inf).logsumexp(-1)
        return found

    def _greedy(self, top: Tensor) -> Tensor:
        goes_on = ((self.choices == top[:, None]) & ~self.padding).any(-1)
        return torch.where(self.token == STOP, ~goes_on, top == self.token)

    def _summed(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self.first)).index_add_(0, self.story, values)

    def _every(self, holds: Tensor) -> Tensor:
        return self._summed((~holds).float()) == 0
