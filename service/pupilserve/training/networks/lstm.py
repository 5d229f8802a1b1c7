"""The motion models, which forecast the pupil's position from its recent positions."""

import torch
from torch import Tensor, nn

from pupilserve.training.networks.base import Batch, Network
from pupilserve.training.networks.losses import compute_norm
from pupilserve.vision.layout import MOTION_HISTORY, MOTION_HORIZON

_PAPER_UNIT_PX = 10


class MotionLSTM(Network):
    """Maps [N, 8, (x, y, time_s)] to [N, 3, (x, y)], spaced by the input's last time interval.

    A shorter history is padded by repeating its first row.
    """

    input_shape = (MOTION_HISTORY, 3)
    input_type = "float32"
    learning_rate = 8e-3


class FastLSTM(MotionLSTM):
    """Reads velocities divided by their mean magnitude, and predicts a weight for each velocity.

    This scale invariance lets it generalise across cameras and frame rates.
    """

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, hidden_size, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(hidden_size, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, MOTION_HORIZON * (MOTION_HISTORY - 1)),
        )

    def forward(self, history: Tensor) -> Tensor:
        displacements, intervals_s = torch.split(history[:, 1:] - history[:, :-1], [2, 1], 2)
        relative_intervals = intervals_s / intervals_s[:, -1:]
        velocities = displacements / (relative_intervals + 1e-4)
        mean_speed = velocities.abs().mean((1, 2), keepdim=True) + 0.02
        deviations = velocities - velocities[:, -1:]
        log_deviations = (deviations.abs().sum(2, keepdim=True) / mean_speed + 0.05).log()
        features = [velocities / mean_speed, relative_intervals.clamp(max=3), log_deviations]
        states, _ = self.lstm(torch.cat(features, 2))
        weights = self.head(states[:, -1]).view(-1, MOTION_HORIZON, MOTION_HISTORY - 1)
        forecast: Tensor = history[:, -1:, :2] + weights @ velocities
        return forecast

    def compute_loss(self, batch: Batch) -> Tensor:
        with torch.autocast(batch["input"].device.type, enabled=False):
            errors_px = compute_norm((self(batch["input"]) - batch["future"]).transpose(1, 2))
        return (errors_px.mean(1) * batch["weight"]).mean()


class PaperLSTM(MotionLSTM):
    """Predicts autoregressively from the last `history_length` centres. It ignores timestamps."""

    def __init__(self, history_length: int, hidden_size: int) -> None:
        super().__init__()
        self._history_length = history_length
        self.lstm = nn.LSTM(2, hidden_size, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(hidden_size, 2))

    def _predict_next_centre(self, centres: Tensor) -> Tensor:
        # Relative to the last centre, because dropout on absolute positions costs tens of pixels.
        offsets = centres[:, -self._history_length :] - centres[:, -1:]
        states, _ = self.lstm(offsets / _PAPER_UNIT_PX)
        centre: Tensor = centres[:, -1:] + self.head(states[:, -1:]) * _PAPER_UNIT_PX
        return centre

    def forward(self, history: Tensor) -> Tensor:
        centres = history[:, :, :2]
        for _ in range(MOTION_HORIZON):
            centres = torch.cat([centres, self._predict_next_centre(centres)], 1)
        return centres[:, -MOTION_HORIZON:]

    def compute_loss(self, batch: Batch) -> Tensor:
        with torch.autocast(batch["input"].device.type, enabled=False):
            centre = self._predict_next_centre(batch["input"][:, :, :2])
            return (centre - batch["future"][:, :1]).abs().mean()
