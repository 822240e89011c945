"""Reading the answer from each layer's state with a ridge classifier, which no change of scale affects."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopdepth.tasks.candidates import candidates_for
from hopdepth.tasks.records import Story

log = logging.getLogger(__name__)

FOLDS = 5
PENALTY = 0.1  # for each dimension of the state
_FEWEST_CLUSTERS, _FEW_STORIES = 2 * FOLDS, 300
_ROUNDING = 1e-5  # of the states' size: a dimension that varies less is not blown up to the size of the others


def folds_of(clusters: Sequence[str], seed: int) -> NDArray[np.int64]:
    """A cluster stays in one fold."""
    codes, names = pd.factorize(pd.Series(clusters), sort=True)
    return np.random.default_rng(seed).permutation(len(names))[codes] % FOLDS


def probe(states: Tensor, stories: Sequence[Story], clusters: Sequence[str], *, seed: int) -> NDArray[np.float64]:
    """[story, layer]: 1 where a classifier fitted on the other folds is right. NaN if none can be fitted."""
    codes, answers = pd.factorize(pd.Series([story.answer for story in stories]), sort=True)
    if len(set(clusters)) < _FEWEST_CLUSTERS or len(answers) < 2:
        log.warning(
            "The probe needs two answers, and some hundreds of stories in %d or more clusters.", _FEWEST_CLUSTERS
        )
        return np.full(states.shape[:2], np.nan)
    if len(stories) < _FEW_STORIES:
        log.warning("%d stories may be too few for the probe, which needs some hundreds.", len(stories))
    candidates = candidates_for(stories)
    masks = {id(own): torch.as_tensor(answers.isin(own)) for own in {id(own): own for own in candidates}.values()}
    allowed, truth = torch.stack([masks[id(own)] for own in candidates]), torch.as_tensor(codes)
    targets, folds = torch.nn.functional.one_hot(truth).double(), torch.as_tensor(folds_of(clusters, seed))
    right = torch.empty(states.shape[:2], dtype=torch.double)
    for layer in range(states.shape[1]):
        features = states[:, layer].double()
        for held in (folds == fold for fold in range(FOLDS)):
            scores = _ridge(features[~held], targets[~held], features[held])
            right[held, layer] = (scores.masked_fill(~allowed[held], -torch.inf).argmax(-1) == truth[held]).double()
    right[allowed.sum(1) < 2] = torch.nan  # a story whose rivals are no story's answer could not be got wrong
    return right.numpy()


def _ridge(known: Tensor, targets: Tensor, new: Tensor) -> Tensor:
    centre, prior = known.mean(0), targets.mean(0)
    spread = known.std(0, correction=0).clamp(min=_ROUNDING * float(known.square().mean().sqrt()) or 1)
    known, new, penalty = (known - centre) / spread, (new - centre) / spread, PENALTY * known.shape[1]
    # Whichever of the two equal forms has the smaller system.
    if len(known) < known.shape[1]:
        weights = known.T @ torch.linalg.solve(known @ known.T + penalty * torch.eye(len(known)), targets - prior)
    else:
        weights = torch.linalg.solve(known.T @ known + penalty * torch.eye(known.shape[1]), known.T @ (targets - prior))
    return new @ weights + prior
