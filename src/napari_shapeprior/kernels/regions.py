"""Intensities as codes: counting them on either side of a contour, and reading a table back by them."""

import math

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

_BATCH = 1024


@kernel
def _encode(features: Array, low: Array, scale: Array, bins: Array, out: Array, seen: Array) -> None:
    index, missing = np.empty(_BATCH, np.float32), np.float32(len(seen) - 1)
    for first in range(0, len(out), _BATCH):
        count, target = min(_BATCH, len(out) - first), out[first:]
        index.fill(0)
        for k in range(len(features)):
            values, last = features[k, first:], bins[k] - np.float32(1)
            for i in range(count):
                own = np.floor((values[i] - low[k]) * scale[k])
                index[i] = index[i] * bins[k] + (np.float32(0) if own < 0 else last if own > last else own)
        for i in range(count):
            target[i] = np.uint16(index[i] if index[i] < missing else missing)
        for i in range(count):
            seen[target[i]] = True


def encode(features: Array, low: Array, spans: Array, bins: tuple[int, ...]) -> tuple[Array, Array]:
    """For `features` (dimensions, n): each column's code, and the flat bin that each code stands for.

    Only bins in use get a code. The one after the last is for NaN.
    """
    flat, seen = np.empty(features.shape[1], np.uint16), np.zeros(math.prod(bins) + 1, bool)
    _encode(as_float32(features), *as_float32([low, np.divide(bins, spans), np.array(bins)]), flat, seen)
    return (seen.cumsum() - seen).astype(np.uint16)[flat], np.flatnonzero(seen[:-1])


@kernel
def _tally_tones(values: Array, tones: Array, layers: Array, out: Array) -> None:
    rank = np.empty(len(layers), np.uint32)
    for row in range(len(values)):
        line, counts = values[row], out[row]
        rank.fill(0)
        for tone in tones:
            for i in range(len(line)):
                rank[i] += np.uint32(line[i] > tone)
        for i in range(len(line)):
            counts[layers[i], rank[i]] += np.int32(line[i] == line[i])


def tally_tones(values: Array, tones: Array, layers: Array) -> Array:
    """For each row of `values`, the counts (layer, how many `tones` are darker). `layers` has one for each column."""
    out = np.zeros((len(values), layers.max() + 1, len(tones) + 1), np.int32)
    _tally_tones(as_float32(values), as_float32(tones), layers.astype(np.uint32), out)
    return out


@kernel
def _tally(codes: Array, phi: Array, depths: tuple[float, float, float, float], out: Array) -> None:
    depth, height, width = phi.shape
    columns = ((np.arange(width) + 0.5) * out.shape[3] / width).astype(np.uint32)
    for z in range(depth):
        for y in range(height):
            cz, cy = int((z + 0.5) * out.shape[1] / depth), int((y + 0.5) * out.shape[2] / height)
            line, code = phi[z, y], codes[z, y]
            for x in range(width):
                if depths[0] < line[x] < depths[1]:
                    out[0, cz, cy, columns[x], code[x]] += 1
                elif depths[2] < line[x] < depths[3]:
                    out[1, cz, cy, columns[x], code[x]] += 1


def tally(
    codes: Array, phi: Array, count: int, cells: tuple[int, ...], depths: tuple[float, float, float, float]
) -> Array:
    """How often each code is seen in each cell, as (2, *cells, count): inside and outside.

    `depths` are the values of φ at which each side begins and ends. No code may reach `count`.
    """
    out = np.zeros((2, *cells, count), np.float32)
    _tally(codes, phi, tuple(map(float, depths)), out)
    return out


@kernel
def _blend(counts: Array, shares: Array, out: Array) -> None:
    for cell in range(len(counts)):
        for code in range(len(shares)):
            count = counts[cell, code]
            if count != 0:
                for i in range(len(shares)):
                    out[cell, i] += count * shares[code, i]


def blended(counts: Array, nearness: Array) -> Array:
    """``counts @ nearness.T`` for a `tally`, which is mostly zeros. Codes that `nearness` lacks count for nothing."""
    out, lines = np.zeros_like(counts), (-1, counts.shape[-1])
    _blend(counts.reshape(lines), as_float32(nearness.T), out.reshape(lines))
    return out


@kernel
def _odds(local: Array, overall: Array, backing: float, floor: np.float32, out: Array) -> None:
    totals = np.empty(local.shape[:2], np.float32)
    for side in range(2):
        for cell in range(local.shape[1]):
            line, total = local[side, cell], np.float32(0)
            for i in range(len(line)):
                total += line[i]
            totals[side, cell] = total
    a, b = np.float32(backing * totals[0].max() + 1), np.float32(backing * totals[1].max() + 1)
    inside, outside = a * overall[0], b * overall[1]
    for cell in range(len(out)):
        near, far, target = local[0, cell], local[1, cell], out[cell]
        p, q = np.float32(1) / (totals[0, cell] + a), np.float32(1) / (totals[1, cell] + b)
        for i in range(len(inside)):
            target[i] = (q * (far[i] + outside[i]) + floor) / (p * (near[i] + inside[i]) + floor)


def local_odds(local: Array, overall: Array, backing: float, floor: float) -> Array:
    """``p_out / p_in`` (*cells, codes), or 1 for codes that the `overall` densities (2, codes) lack.

    Those add to a `blended` tally, with `backing` times the weight of its fullest cell.
    """
    out, count = np.ones(local.shape[1:], np.float32), local.shape[-1]
    _odds(local.reshape(2, -1, count), as_float32(overall), backing, np.float32(floor), out.reshape(-1, count))
    return out


@kernel
def _cell(index: int, size: int, cells: int) -> tuple[int, int, np.float32]:
    position = min(max((index + 0.5) * cells / size - 0.5, 0.0), cells - 1.0)
    return int(position), min(int(position) + 1, cells - 1), np.float32(position - int(position))


@kernel
def _look_up(table: Array, codes: Array, phi: Array, band: float, out: Array, start: int, stop: int) -> None:
    depth, height, width = phi.shape
    left, right, share = np.empty(width, np.uint32), np.empty(width, np.uint32), np.empty(width, np.float32)
    for x in range(width):
        left[x], right[x], share[x] = _cell(x, width, table.shape[2])
    for row in range(start, stop):
        z, y = divmod(row, height)
        (z0, z1, tz), (y0, y1, ty) = _cell(z, depth, table.shape[0]), _cell(y, height, table.shape[1])
        a, b, c, d = np.float32((1 - tz) * (1 - ty)), np.float32((1 - tz) * ty), np.float32(tz * (1 - ty)), tz * ty
        for x in range(width):
            value = np.float32(0)
            if abs(phi[z, y, x]) < band:
                k, i, j = codes[z, y, x], left[x], right[x]
                p = (
                    a * table[z0, y0, i, k]
                    + b * table[z0, y1, i, k]
                    + c * table[z1, y0, i, k]
                    + d * table[z1, y1, i, k]
                )
                q = (
                    a * table[z0, y0, j, k]
                    + b * table[z0, y1, j, k]
                    + c * table[z1, y0, j, k]
                    + d * table[z1, y1, j, k]
                )
                value = p + share[x] * (q - p)
            out[z, y, x] = value


def look_up(table: Array, codes: Array, phi: Array, band: float) -> Array:
    """Each voxel's entry in `table` (*cells, codes), interpolated between cells; 0 farther than `band` from φ = 0."""
    out = np.empty(phi.shape, np.float32)
    run_rows(_look_up, phi.shape[0] * phi.shape[1], phi.size * 2, table, codes, phi, float(band), out)
    return out
