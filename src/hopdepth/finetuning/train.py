"""A finetune from start to saved weights, resumable after a crash at any point."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from transformers import TrainerCallback

from hopdepth.architecture import Model
from hopdepth.errors import HopdepthError
from hopdepth.files import flush
from hopdepth.finetuning.recipe import Recipe
from hopdepth.finetuning.trainer import AnswerTrainer
from hopdepth.progress import Progress
from hopdepth.tasks import Story

log = logging.getLogger(__name__)
_COMPLETE = "complete"


def finetune(
    model: Model,
    stories: Sequence[Story],
    recipe: Recipe,
    resume_folder: Path,
    *,
    save_seconds: float = 300,
    after_epoch: Callable[[int, Any], None] = lambda epoch, network: None,
) -> tuple[Any, pd.DataFrame]:
    """The trained network and its training curve.

    This uses up `model`, which is left changed and in training mode: save the network, and analyse what is
    loaded back. `resume_folder` must serve this model, these stories and this recipe alone. After a crash,
    `after_epoch` may see an epoch again, and misses none.
    """
    trainer = AnswerTrainer(model, stories, recipe, resume_folder)
    trainer.add_callback(_Monitor())
    trainer.add_callback(_EpochEnds(after_epoch))
    trainer.add_callback(_Checkpoints(resume_folder, save_seconds))
    finished = [marker.parent for marker in resume_folder.glob(f"checkpoint-*/{_COMPLETE}")]
    latest = max(finished, key=lambda folder: int(folder.name.split("-")[1]), default=None)
    if latest:
        log.info("Resuming from %s", latest.name)
    trainer.train(resume_from_checkpoint=str(latest) if latest else None)
    steps = [entry for entry in trainer.state.log_history if "loss" in entry]
    return trainer.model, pd.DataFrame(steps)[["step", "epoch", "loss", "grad_norm", "learning_rate"]]


def save(network: Any, model: Model, folder: Path, *, base: str, base_revision: str | None) -> None:
    """Write weights or an adapter that `load_model` opens."""
    if adapters := getattr(network, "peft_config", None):
        adapters["default"].base_model_name_or_path, adapters["default"].revision = base, base_revision
        # Left to decide this, PEFT asks the Hub.
        network.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)
    else:
        network.save_pretrained(folder)
        model.tokenizer.save_pretrained(folder)


class _Monitor(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress = Progress(state.max_steps, "steps")
        self.progress.skip(state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            if not math.isfinite(logs["loss"] + logs["grad_norm"]):
                raise HopdepthError(f"Training diverged at step {state.global_step}. Lower the learning rate.")
            self.progress.advance()


class _EpochEnds(TrainerCallback):
    """Not `on_epoch_end`, which comes after that step's checkpoint, so that a resumed run could miss it."""

    def __init__(self, action: Callable[[int, Any], None]) -> None:
        self.action = action

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        epoch, further = divmod(state.global_step * state.num_train_epochs, state.max_steps)
        if not further:
            self.action(epoch, model)


class _Checkpoints(TrainerCallback):
    """The trainer's checkpoints are not written atomically, so a marker says which are whole."""

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds, self.saved = folder, seconds, time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        due = time.monotonic() - self.saved >= self.seconds
        control.should_save = due and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        newest = self.folder / f"checkpoint-{state.global_step}"
        flush(newest)
        (newest / _COMPLETE).touch()
        for older in set(self.folder.glob("checkpoint-*")) - {newest}:
            (older / _COMPLETE).unlink(missing_ok=True)
            shutil.rmtree(older)
        self.saved = time.monotonic()
