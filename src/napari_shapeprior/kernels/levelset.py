"""The level set's force, energy and redistancing.

Arrays are walked flat, with a fixed shift for each axis, so that every loop is long and vectorises. Opposite faces of
the grid then touch, which is harmless as long as the contour keeps clear of them. Lengths are in the finest voxel.
"""

from collections.abc import Callable

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

WIDTH = 2.0  # the smoothed step H rises from −WIDTH to WIDTH
CLEARANCE = 3  # voxels of padding that keep a contour at an image's edge clear of its grid's faces
_BATCH = 2048
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@kernel
def _delta(phi: np.float32) -> np.float32:
    bump = max(_ONE - phi * phi * np.float32(1 / WIDTH**2), _ZERO)
    return np.float32(15 / 16 / WIDTH) * bump * bump


@kernel
def _step(phi: np.float32) -> np.float32:
    t = min(max(phi * np.float32(1 / WIDTH), -_ONE), _ONE)
    return _HALF + t * (np.float32(15 / 16) - t * t * (np.float32(5 / 8) - np.float32(3 / 16) * t * t))


@kernel
def _span(batch: int, size: int, shifts: tuple[int, int, int]) -> tuple[int, int]:
    """The first index and the length of a batch, among the voxels that have all their neighbours."""
    first = max(shifts) + batch * _BATCH
    return first, max(min(_BATCH, size - max(shifts) - first), 0)


@kernel
def _flux(
    phi: Array, edges: Array, shifts: tuple[int, int, int], sizes: Array, out: Array, start: int, stop: int
) -> None:
    """out[:3] = g ∇φ/|∇φ|, divided by twice the voxel's size, and out[3] = g |∇φ|."""
    slopes, scale = np.empty((3, _BATCH), np.float32), np.empty(_BATCH, np.float32)
    for batch in range(start, stop):
        first, n = _span(batch, len(phi), shifts)
        for axis in range(3):
            low, high, slope = phi[first - shifts[axis] :], phi[first + shifts[axis] :], slopes[axis]
            factor = _HALF / sizes[axis]
            for i in range(n):
                slope[i] = factor * (high[i] - low[i])
        z, y, x, g, length = slopes[0], slopes[1], slopes[2], edges[first:], out[3, first:]
        for i in range(n):
            norm = np.sqrt(z[i] * z[i] + y[i] * y[i] + x[i] * x[i] + np.float32(1e-4))
            scale[i], length[i] = g[i] / norm, g[i] * norm
        for axis in range(3):
            target, slope, factor = out[axis, first:], slopes[axis], _HALF / sizes[axis]
            for i in range(n):
                target[i] = factor * scale[i] * slope[i]


@kernel
def _descend(
    phi: Array,
    flux: Array,
    speed: Array,
    prior: Array,
    shifts: tuple[int, int, int],
    factors: Array,
    start: int,
    stop: int,
) -> None:
    beta, pull, time = factors[0], factors[1], factors[2]
    for batch in range(start, stop):
        first, n = _span(batch, len(phi), shifts)
        z0, z1 = flux[0, first - shifts[0] :], flux[0, first + shifts[0] :]
        y0, y1 = flux[1, first - shifts[1] :], flux[1, first + shifts[1] :]
        x0, x1 = flux[2, first - shifts[2] :], flux[2, first + shifts[2] :]
        here, image, psi = phi[first:], speed[first:], prior[first:]
        for i in range(n):
            divergence = z1[i] - z0[i] + y1[i] - y0[i] + x1[i] - x0[i]
            here[i] += time * (_delta(here[i]) * (image[i] + beta * divergence) + pull * (psi[i] - here[i]))


@kernel
def _redistance(
    start_phi: Array, phi: Array, shifts: tuple[int, int, int], sizes: Array, out: Array, start: int, stop: int
) -> None:
    upwind, slope, crossing = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32)
    for batch in range(start, stop):
        first, n = _span(batch, len(phi), shifts)
        p, q, target = start_phi[first:], phi[first:], out[first:]
        for i in range(n):
            upwind[i] = slope[i] = crossing[i] = 0
        for axis in range(int(shifts[0] == 0), 3):
            factor, shift = _ONE / (sizes[axis] * sizes[axis]), shifts[axis]
            q0, q1, p0, p1 = (
                phi[first - shift :],
                phi[first + shift :],
                start_phi[first - shift :],
                start_phi[first + shift :],
            )
            for i in range(n):
                sign = _ONE if p[i] > 0 else -_ONE
                drop = max(max(sign * (q[i] - q0[i]), sign * (q[i] - q1[i])), _ZERO)
                upwind[i] += factor * drop * drop
            for i in range(n):
                crosses = min(p[i] * p0[i], p[i] * p1[i])
                across = abs(p[i]) + abs(p0[i] if p[i] * p0[i] == crosses else p1[i])
                change = across if crosses < 0 else _HALF * (p1[i] - p0[i])
                slope[i] += factor * change * change
                crossing[i] = min(crossing[i], crosses)
        for i in range(n):
            # Voxels beside the contour get their distance from the starting values, so that it does not drift.
            beside = p[i] / np.sqrt(slope[i] + np.float32(1e-12))
            away = max(abs(q[i]) + _HALF * (_ONE - np.sqrt(upwind[i])), np.float32(0.01))
            target[i] = beside if crossing[i] < 0 or p[i] == 0 else away if p[i] > 0 else -away


@kernel
def _energies(phi: Array, length: Array, speed: Array) -> tuple[float, float, float]:
    region = boundary = area = 0.0
    for i in range(len(phi)):
        region += _step(-phi[i]) * speed[i]
        boundary += _delta(phi[i]) * length[i]
        area += _delta(phi[i])
    return region, boundary, area


def _shifts(phi: Array) -> tuple[int, int, int]:
    depth, height, width = phi.shape
    return height * width * (depth > 1), width, 1


def _run(loop: Callable[..., None], phi: Array, *arguments: object) -> None:
    run_rows(loop, -(-(phi.size - 2 * max(_shifts(phi))) // _BATCH), phi.size, *arguments)


def descend(
    phi: Array,
    speed: Array,
    edges: Array,
    prior: Array,
    sizes: Array,
    beta: float,
    pull: float,
    time: float,
    steps: int,
) -> Array:
    """Take `steps` of ``φ += time · (δ(φ) (speed + β div(g ∇φ/|∇φ|)) + pull (prior − φ))``, with g = `edges`."""
    flat, flux, shifts = phi.flatten(), np.zeros((4, phi.size), np.float32), _shifts(phi)
    for _ in range(steps):
        _run(_flux, phi, flat, edges.reshape(-1), shifts, as_float32(sizes), flux)
        _run(_descend, phi, flat, flux, speed.reshape(-1), prior.reshape(-1), shifts, as_float32([beta, pull, time]))
    return flat.reshape(phi.shape)


def energies(phi: Array, speed: Array, edges: Array, sizes: Array) -> tuple[float, float, float]:
    """``Σ H(−φ) speed``, ``Σ g δ(φ) |∇φ|`` and the contour's size ``Σ δ(φ)``."""
    flux = np.zeros((4, phi.size), np.float32)
    _run(_flux, phi, phi.reshape(-1), edges.reshape(-1), _shifts(phi), as_float32(sizes), flux)
    return _energies(phi.reshape(-1), flux[3], speed.reshape(-1))


def redistance(phi: Array, sizes: Array, steps: int) -> Array:
    """Bring φ towards a signed distance, half a voxel farther from the contour with each step."""
    source, buffers = phi.reshape(-1), (phi.flatten(), phi.flatten())
    for step in range(steps):
        _run(_redistance, phi, phi.reshape(-1), source, _shifts(phi), as_float32(sizes), buffers[step % 2])
        source = buffers[step % 2]
    return source.reshape(phi.shape)
