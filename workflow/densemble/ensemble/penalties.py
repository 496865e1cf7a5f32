"""A term of the loss against the bias of point predictions."""

from torch import Tensor


def linear_bias(prediction: Tensor, label: Tensor) -> Tensor:
    """The mean square of the part of a batch's errors that a straight line in the label explains.

    That part is an offset, and the pull towards the middle of the training labels.
    """
    error, centred = prediction - label, label - label.mean(0)
    slope_squared = (error * centred).mean(0).square() / (centred.square().mean(0) + 1e-6)
    return (error.mean(0).square() + slope_squared).sum()
