"""The hexagonal network's work on pixels, and its gradients, as compiled loops for a CPU.

They serve networks of width 16, and take four pixels at a time so that each weight is fetched once for
all four. Weights are (inputs, outputs), `lit` is 1 or 0 for each place, and `film` holds each view's shift
and scale. Dark places keep zero features and zero gradients.
"""

from typing import Any

import numpy as np

from densemble.compiled import compiled
from densemble.polarimetry.networks.hexagonal_inputs import PIXEL_FEATURES, TAPS, TILE
from densemble.polarimetry.networks.lanes import LANES, load, number_at, sigmoid, store, zeros

Array = np.ndarray
_TAPS = len(TAPS)
_PLACES_IN_CACHE = 256


@compiled(inline="always")
def _add_products(sums: Any, values: Array, starts: Any, weight: Array, first_row: int, inputs: int) -> Any:
    """Add to four sums the product of the weights with the `inputs` values from each of four starts."""
    a, b, c, d = sums
    # Two short loops, which LLVM unrolls; it would leave one long loop as it is.
    for group in range(0, inputs, 4):
        for k in range(4):
            row = load(weight, (first_row + group + k) * LANES)
            a = a + row * number_at(values, starts[0] + group + k)
            b = b + row * number_at(values, starts[1] + group + k)
            c = c + row * number_at(values, starts[2] + group + k)
            d = d + row * number_at(values, starts[3] + group + k)
    return a, b, c, d


@compiled(inline="always")
def _convolved(values: Array, inputs: int, taps: Array, place: int, weight: Array) -> Any:
    sums = zeros(), zeros(), zeros(), zeros()
    for tap in range(_TAPS):
        at = place * _TAPS + tap
        starts = (
            number_at(taps, at) * inputs,
            number_at(taps, at + _TAPS) * inputs,
            number_at(taps, at + 2 * _TAPS) * inputs,
            number_at(taps, at + 3 * _TAPS) * inputs,
        )
        sums = _add_products(sums, values, starts, weight, tap * inputs, inputs)
    return sums


@compiled(inline="always")
def _mixed(values: Array, place: int, weight: Array) -> Any:
    at = place * LANES
    starts = at, at + LANES, at + 2 * LANES, at + 3 * LANES
    return _add_products((zeros(), zeros(), zeros(), zeros()), values, starts, weight, 0, LANES)


@compiled(inline="always")
def _store_four(array: Array, place: int, values: Any) -> None:
    store(array, place * LANES, values[0])
    store(array, (place + 1) * LANES, values[1])
    store(array, (place + 2) * LANES, values[2])
    store(array, (place + 3) * LANES, values[3])


@compiled(inline="always")
def _add(array: Array, index: int, value: Any) -> None:
    store(array, index, load(array, index) + value)


@compiled()
def convolve_inputs(pixels: Array, taps: Array, weight: Array, result: Array) -> None:
    for place in range(0, len(taps) // _TAPS, 4):
        _store_four(result, place, _convolved(pixels, PIXEL_FEATURES, taps, place, weight))


@compiled()
def run_block(
    features: Array,
    layout: tuple[Array, ...],
    film: Array,
    weights: tuple[Array, ...],
    outputs: tuple[Array, ...],
) -> None:
    """Fill the new features, their sum over each view and, unless it is empty, the convolution."""
    (taps, owner, lit), (convolve, mix), (result, totals, convolution) = layout, weights, outputs
    keep, hidden = convolution.size > 0, np.empty((TILE, LANES), np.float32)
    for tile in range(len(owner)):
        first, view = tile * TILE, owner[tile]
        used = TILE if number_at(lit, first + 4) else 4
        for start in range(0, used, 4):
            _store_four(hidden, start, _convolved(features, LANES, taps, first + start, convolve))
        shift, scale = load(film, 2 * view * LANES), load(film, (2 * view + 1) * LANES) + 1
        for index in range(used):
            value = load(hidden, index * LANES)
            if keep:
                store(convolution, (first + index) * LANES, value)
            value = shift + value * scale
            store(hidden, index * LANES, value * sigmoid(value) * number_at(lit, first + index))
        for start in range(0, TILE, 4):
            at = (first + start) * LANES
            a, b, c, d = _mixed(hidden, start, mix) if start < used else (zeros(), zeros(), zeros(), zeros())
            a, b = a + load(features, at), b + load(features, at + LANES)
            c, d = c + load(features, at + 2 * LANES), d + load(features, at + 3 * LANES)
            _store_four(result, first + start, (a, b, c, d))
            _add(totals, view * LANES, (a + b) + (c + d))


@compiled()
def block_gradients(
    gradients: tuple[Array, ...],
    convolution: Array,
    layout: tuple[Array, ...],
    film: Array,
    weights: tuple[Array, ...],
    outputs: tuple[Array, ...],
) -> None:
    """From the gradients of the new features and their totals, by the adjoints of the two weights.

    The outputs are the gradients of the features, `film` and the convolution, and then the two arrays that
    the mixing weights' gradient comes from: the hidden values, and the gradient of their mixture.
    """
    (of_result, of_totals), (taps, owner, lit), (unconvolve, unmix) = gradients, layout, weights
    of_features, of_film, of_convolution, hidden, of_mixed = outputs
    for place in range(0, len(owner) * TILE, 4):
        view = owner[place // TILE]
        shift, scale = load(film, 2 * view * LANES), load(film, (2 * view + 1) * LANES) + 1
        for at in range(place * LANES, (place + 4) * LANES, LANES):
            store(
                of_mixed,
                at,
                (load(of_result, at) + load(of_totals, view * LANES)) * number_at(lit, at // LANES),
            )
        _store_four(hidden, place, _mixed(of_mixed, place, unmix))
        for at in range(place * LANES, (place + 4) * LANES, LANES):
            # A dark place's convolution may never have been stored.
            convolved = load(convolution, at) if number_at(lit, at // LANES) else zeros()
            value = shift + convolved * scale
            gate = sigmoid(value)
            slope = load(hidden, at) * gate * (1 + value * (1 - gate))
            store(hidden, at, value * gate)
            store(of_convolution, at, slope * scale)
            _add(of_film, 2 * view * LANES, slope)
            _add(of_film, (2 * view + 1) * LANES, slope * convolved)
    for place in range(0, len(owner) * TILE, 4):
        _store_four(of_features, place, _convolved(of_convolution, LANES, taps, place, unconvolve))
        for at in range(place * LANES, (place + 4) * LANES, LANES):
            _add(of_features, at, load(of_mixed, at))


@compiled()
def weight_gradient(values: Array, taps: Array, gradient: Array) -> Array:
    """The gradient of a convolution's weights, from its input and the gradient of its output."""
    inputs, places = values.shape[-1], len(taps) // _TAPS
    result = np.zeros((_TAPS * inputs, LANES), np.float32)
    for first in range(0, places, _PLACES_IN_CACHE):
        for row in range(0, len(result), 4):
            tap, k = divmod(row, inputs)
            a, b, c, d = zeros(), zeros(), zeros(), zeros()
            for place in range(first, min(first + _PLACES_IN_CACHE, places)):
                slope, at = load(gradient, place * LANES), number_at(taps, place * _TAPS + tap) * inputs + k
                a, b = a + slope * number_at(values, at), b + slope * number_at(values, at + 1)
                c, d = c + slope * number_at(values, at + 2), d + slope * number_at(values, at + 3)
            for index, value in enumerate((a, b, c, d)):
                _add(result, (row + index) * LANES, value)
    return result
