"""The kernels of triton_peers.py. Widths are constants, and a tensor that is None is left out."""

from __future__ import annotations

import triton
import triton.language as tl


@triton.jit
def unpadded(
    place: tl.tensor, size: tl.constexpr, before: tl.constexpr, mode: tl.constexpr
) -> tl.tensor:
    at = place.to(tl.int32) - before
    if mode == "reflect":
        at = size - 1 - tl.abs(size - 1 - tl.abs(at))
    elif mode == "circular":
        at = tl.where(at < 0, at + size, tl.where(at >= size, at - size, at))
    else:
        at = tl.minimum(tl.maximum(at, 0), size - 1)
    return at


@triton.jit
def activated(value: tl.tensor, silu: tl.constexpr) -> tl.tensor:
    if silu:
        wide = value.to(tl.float32)
        value = (wide * tl.sigmoid(wide)).to(value.dtype)
    return value


@triton.jit
def source_row(
    row: tl.tensor,
    sizes: tl.constexpr,
    padded: tl.constexpr,
    before: tl.constexpr,
    mode: tl.constexpr,
) -> tl.tensor:
    """The row of the input that a row of the output reads. Each tuple is (depth, height, width)."""
    plane = row // padded[1]
    depth = unpadded(plane % padded[0], sizes[0], before[0], mode)
    height = unpadded(row % padded[1], sizes[1], before[1], mode)
    return ((plane // padded[0]).to(tl.int32) * sizes[0] + depth) * sizes[1] + height


@triton.jit
def pad_elements(
    x: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    sizes: tl.constexpr,
    padded: tl.constexpr,
    before: tl.constexpr,
    mode: tl.constexpr,
    silu: tl.constexpr,
    channels: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """A block of the flat output, of under 2^31 pixels. `channels` follow the padded axes."""
    pixel = tl.program_id(0) * block + tl.arange(0, block)
    unsigned = pixel.to(tl.uint32)  # which divides faster
    row = source_row(unsigned // padded[2], sizes, padded, before, mode)
    source = row * sizes[2] + unpadded(unsigned % padded[2], sizes[2], before[2], mode)
    is_inside = pixel < count
    if channels > 1:
        channel = tl.arange(0, channels)[None, :]
        source = source.to(tl.int64)[:, None] * channels + channel
        pixel = pixel.to(tl.int64)[:, None] * channels + channel
        is_inside = is_inside[:, None]
    tl.store(out + pixel, activated(tl.load(x + source, is_inside), silu), is_inside)


@triton.jit
def pad_rows(
    x: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    sizes: tl.constexpr,
    padded: tl.constexpr,
    before: tl.constexpr,
    mode: tl.constexpr,
    silu: tl.constexpr,
    span: tl.constexpr,
    rows: tl.constexpr,
) -> None:
    """Whole rows with one element of padding at each end, so that their loads are vectors."""
    row = tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    source = x + source_row(row.to(tl.uint32), sizes, padded, before, mode).to(tl.int64) * sizes[2]
    target = out + row.to(tl.int64) * padded[2]
    column = tl.arange(0, span)[None, :]
    is_inside = (row < count) & (column < sizes[2])
    end = tl.arange(0, 2)[None, :] * (padded[2] - 1)
    middle = tl.load(source + column, is_inside)
    ends = tl.load(source + unpadded(end, sizes[2], 1, mode), row < count)
    tl.store(target + 1 + column, activated(middle, silu), is_inside)
    tl.store(target + end, activated(ends, silu), row < count)


@triton.jit
def rms_norm(x: tl.tensor, weight: tl.tensor, out: tl.tensor, width: tl.constexpr) -> None:
    start, column = tl.program_id(0).to(tl.int64) * width, tl.arange(0, width)
    row = tl.load(x + start + column).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + 1e-6)
    tl.store(out + start + column, row * scale * tl.load(weight + column).to(tl.float32))


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, width: tl.constexpr) -> None:
    start, column = tl.program_id(0).to(tl.int64) * width, tl.arange(0, width)
    row = tl.load(x + start + column).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + start + column, powers * (1 / tl.sum(powers)))


@triton.jit
def copy_rows(
    table: tl.tensor,
    index: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    width: tl.constexpr,
    rows: tl.constexpr,
) -> None:
    entry = tl.program_id(0).to(tl.int64) * rows + tl.arange(0, rows)[:, None]
    column = tl.arange(0, width)[None, :]
    values = tl.load(table + tl.load(index + entry, entry < count, 0) * width + column)
    tl.store(out + entry * width + column, values, entry < count)


@triton.jit
def terms_of(
    rows: tl.tensor,
    picks: tl.tensor,
    weights: tl.tensor,
    entry: tl.tensor,
    counts: tl.tensor,
    column: tl.tensor,
    width: tl.constexpr,
) -> tl.tensor:
    """In fp32, the terms of an IndexedSum for a column of entries, or 0 where they do not count."""
    row = entry
    if picks is not None:
        row = tl.load(picks + entry, counts, 0)
    terms = tl.load(rows + row.to(tl.int64) * width + column, counts, 0).to(tl.float32)
    if weights is not None:
        terms *= tl.load(weights + entry, counts, 0).to(tl.float32)
    return terms


@triton.jit
def add_atomically(
    rows: tl.tensor,
    picks: tl.tensor,
    weights: tl.tensor,
    keys: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    width: tl.constexpr,
    entries: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    entry = tl.program_id(0) * entries + tl.arange(0, entries)[:, None]
    column = tl.program_id(1) * columns + tl.arange(0, columns)[None, :]
    terms = terms_of(rows, picks, weights, entry, entry < count, column, width)
    target = out + tl.load(keys + entry, entry < count, 0) * width + column
    tl.atomic_add(target, terms.to(out.dtype.element_ty), entry < count, sem="relaxed")


@triton.jit
def sum_segments(
    rows: tl.tensor,
    picks: tl.tensor,
    weights: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    base: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    width: tl.constexpr,
    entries: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    """A program to a segment. The last one ends at `count`."""
    segment = tl.program_id(0)
    column = tl.program_id(1) * columns + tl.arange(0, columns)
    begin = tl.load(starts + segment).to(tl.int32)
    end = tl.load(starts + segment + 1, segment + 1 < tl.num_programs(0), count).to(tl.int32)
    sums = tl.zeros((entries, columns), tl.float32)
    for first in range(begin, end, entries):
        position = first + tl.arange(0, entries)[:, None]
        entry = position
        if order is not None:
            entry = tl.load(order + position, position < end, 0)
        sums += terms_of(rows, picks, weights, entry, position < end, column[None, :], width)
    total = tl.sum(sums, 0)
    place = segment.to(tl.int64) * width + column
    if base is not None:
        total += tl.load(base + place).to(tl.float32)
    tl.store(out + place, total)


@triton.jit
def list_entries(
    keys: tl.tensor,
    filled: tl.tensor,
    lists: tl.tensor,
    count: tl.tensor,
    each: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Lists the entries of every key, in any order. It assumes `each` of them to a key."""
    entry = tl.program_id(0) * block + tl.arange(0, block)
    key = tl.load(keys + entry, entry < count, 0)
    slot = tl.atomic_add(filled + key, 1, entry < count, sem="relaxed")
    tl.store(lists + key * each + slot, entry, entry < count)


@triton.jit
def sum_lists(
    rows: tl.tensor,
    weights: tl.tensor,
    lists: tl.tensor,
    out: tl.tensor,
    width: tl.constexpr,
    each: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    """Adds a key's entries from the least up, so that the bits do not depend on its list."""
    key = tl.program_id(0) // (width // columns)
    column = tl.program_id(0) % (width // columns) * columns + tl.arange(0, columns)
    listed = tl.load(lists + key * each + tl.arange(0, each))
    total = tl.zeros((columns,), tl.float32)
    entry = -1
    for _ in tl.static_range(each):
        entry = tl.min(tl.where(listed > entry, listed, 0x7FFFFFFF))
        row = tl.load(rows + entry.to(tl.int64) * width + column)
        total += row.to(tl.float32) * tl.load(weights + entry).to(tl.float32)
    tl.store(out + key.to(tl.int64) * width + column, total)
