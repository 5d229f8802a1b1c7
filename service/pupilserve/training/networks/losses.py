"""Loss terms that the networks have in common. An unknown label is NaN."""

from torch import Tensor
from torch.nn import functional


def compute_binary_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Element-wise binary cross-entropy, which is zero where the label is NaN."""
    losses = functional.binary_cross_entropy_with_logits(
        logits, labels.nan_to_num(), reduction="none"
    )
    return losses * labels.isfinite()


def compute_norm(offsets: Tensor) -> Tensor:
    """The Euclidean norm of `offsets` [N, 2, ...], with a finite gradient at zero."""
    return (offsets.square().sum(1) + 1e-6).sqrt()


def compute_masked_mean(losses: Tensor, mask: Tensor) -> Tensor:
    """The mean of `losses` weighted by `mask`, or zero if `mask` is all zero."""
    return (losses * mask).sum() / mask.sum().clamp(min=1)
