"""The imitator's and the discriminator's objectives (section 3.2 of the paper)."""

from torch import Tensor
from torch.nn import functional as F

_CLEAN, _IMITATED = 0.9, 0.1  # smoothed targets
_LARGEST_GAP = 20.0


def feedback_loss(imitated_loss: Tensor, clean_loss: Tensor, beta: Tensor | float) -> Tensor:
    """Eq. 10: zero when the imitated clouds' loss is β times the clean ones'.

    The three are scalars or (B,), and so is the result.
    """
    gap = imitated_loss - beta * clean_loss
    # One wild batch must not overflow the exponential. Past the cap the gradient keeps its sign.
    gap = gap - (gap - _LARGEST_GAP).clamp_min(0).detach()
    return gap.expm1().abs()


def adversarial_loss(imitated_logits: Tensor) -> Tensor:
    """Eq. 11: small when the discriminator's (B,) logits pass the imitated clouds as clean."""
    return _against(imitated_logits, _CLEAN)


def discriminator_loss(clean_logits: Tensor, imitated_logits: Tensor) -> Tensor:
    """Small when the (B,) logits are high for the clean clouds and low for the imitated ones."""
    return (_against(clean_logits, _CLEAN) + _against(imitated_logits, _IMITATED)) / 2


def _against(logits: Tensor, target: float) -> Tensor:
    """Binary cross-entropy, in half of the launches of torch's."""
    return F.softplus(logits).sub(logits, alpha=target).mean()
