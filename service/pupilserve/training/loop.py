"""The training loop, with checkpoints from which it resumes deterministically."""

import math
import multiprocessing
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from pupilserve.training.data.sources import Sample, Sampler
from pupilserve.training.networks.base import Batch, Network

_CHECKPOINT_INTERVAL_S = 60
_WARM_UP_FRACTION = 0.03
_MAX_GRADIENT_NORM = 5
# The final steps run in float32 with frozen batch norm statistics: the noise of per-batch
# statistics regularises early training, but costs precision at the end.
_FROZEN_NORM_FRACTION = 0.25
_MIN_FROZEN_FINE_TUNING_STEPS = 2_000  # so a short fine-tuning retains the parent's statistics


@dataclass(frozen=True)
class Schedule:
    """`learning_rate` is the peak of a linear warm-up followed by a cosine decay."""

    step_count: int
    batch_size: int
    learning_rate: float
    seed: int
    is_fine_tuning: bool = False

    def compute_learning_rate(self, step: int) -> float:
        progress = (step + 0.5) / self.step_count
        factor = min(progress / _WARM_UP_FRACTION, (1 + math.cos(math.pi * progress)) / 2)
        return self.learning_rate * factor

    def is_norm_frozen(self, step: int) -> bool:
        frozen_step_count = max(
            self.step_count * _FROZEN_NORM_FRACTION,
            _MIN_FROZEN_FINE_TUNING_STEPS if self.is_fine_tuning else 0,
        )
        return step >= self.step_count - frozen_step_count


class _BatchDataset(Dataset[Batch]):
    """The batch of a step depends only on the seed and the step."""

    def __init__(self, sampler: Sampler, schedule: Schedule) -> None:
        self._sampler, self._schedule = sampler, schedule

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._schedule.seed, step])
        return collate_samples([self._sampler(rng) for _ in range(self._schedule.batch_size)])


def collate_samples(samples: list[Sample]) -> Batch:
    """Stacks each field. uint8 images retain their type, and all other fields become float32."""
    arrays = {name: np.array([sample[name] for sample in samples]) for name in samples[0]}
    return {
        name: torch.from_numpy(array if array.dtype == np.uint8 else array.astype("f"))
        for name, array in arrays.items()
    }


def fit_network(
    network: Network,
    sampler: Sampler,
    schedule: Schedule,
    checkpoint_path: Path,
    device: torch.device,
    worker_count: int,
) -> None:
    """Trains `network` in place, resuming from `checkpoint_path` if that file exists.

    Saves a checkpoint every minute and after the last step, so a failed export loses no training.
    """
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizers = network.create_optimizers(schedule.learning_rate)
    first_step = _restore_checkpoint(checkpoint_path, network, optimizers, device)
    steps = range(first_step, schedule.step_count)
    loader = DataLoader(
        _BatchDataset(sampler, schedule),
        batch_size=None,
        sampler=steps,
        num_workers=worker_count,
        multiprocessing_context=_select_start_method() if worker_count else None,
    )
    progress_bar = tqdm(
        loader, checkpoint_path.stem, schedule.step_count, initial=first_step, mininterval=2
    )
    last_save_s, mean_loss = time.monotonic(), math.nan
    for step, batch in zip(steps, progress_bar, strict=True):
        loss = _run_step(network, optimizers, batch, schedule, step, device)
        mean_loss = loss if step == first_step else 0.99 * mean_loss + 0.01 * loss
        progress_bar.set_postfix_str(f"loss {mean_loss:.3f}", refresh=False)
        if step == steps[-1] or time.monotonic() - last_save_s > _CHECKPOINT_INTERVAL_S:
            _save_checkpoint(checkpoint_path, network, optimizers, step + 1)
            last_save_s = time.monotonic()
    network.to("cpu").eval()


def _run_step(
    network: Network,
    optimizers: list[Optimizer],
    batch: Batch,
    schedule: Schedule,
    step: int,
    device: torch.device,
) -> float:
    """Updates the weights once, and returns the loss before the update."""
    is_norm_frozen = schedule.is_norm_frozen(step)
    for module in network.modules():
        module.training = not (is_norm_frozen and isinstance(module, torch.nn.BatchNorm2d))
    with torch.autocast(device.type, torch.bfloat16, _has_bfloat16(device) and not is_norm_frozen):
        loss = network.compute_loss({name: tensor.to(device) for name, tensor in batch.items()})
    network.zero_grad()
    torch.autograd.backward(loss)
    torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = schedule.compute_learning_rate(step)
        optimizer.step()
    return loss.item()


def _select_start_method() -> str:
    """Forked workers share the sampler's images, and spawned workers each unpickle a copy.

    Python 3.14 does not fork by default. On macOS, the system libraries are not fork-safe.
    """
    can_fork = "fork" in multiprocessing.get_all_start_methods() and sys.platform != "darwin"
    return "fork" if can_fork else "spawn"


def _restore_checkpoint(
    path: Path, network: Network, optimizers: list[Optimizer], device: torch.device
) -> int:
    """Returns the next step, or 0 with no checkpoint. An unreadable one raises `OSError`."""
    try:
        checkpoint = torch.load(path, device, weights_only=True)
    except FileNotFoundError:
        return 0
    network.load_state_dict(checkpoint["network"])
    for optimizer, state in zip(optimizers, checkpoint["optimizers"], strict=True):
        optimizer.load_state_dict(state)
    return int(checkpoint["step"])


def _save_checkpoint(
    path: Path, network: Network, optimizers: list[Optimizer], next_step: int
) -> None:
    states = [optimizer.state_dict() for optimizer in optimizers]
    checkpoint = {"network": network.state_dict(), "optimizers": states, "step": next_step}
    temporary_path = path.with_suffix(".part")
    torch.save(checkpoint, temporary_path)
    temporary_path.replace(path)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
