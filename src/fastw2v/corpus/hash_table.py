"""Kernels of the token table: an open-addressing hash table over an arena of records.

A record is one int64 with the token's id and length, then its bytes, padded to whole int64s.
A slot packs a tag (some bits of the hash) with a record's arena offset, or is 0 if free.
Tokens are processed in batches, so that each stage prefetches memory for the next.

`token_bytes` is the tokenizer's output: tokens terminated by TOKEN_END_BYTE or LINE_END_BYTE.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.config.corpus import MAX_TOKEN_BYTES
from fastw2v.jit.compile import inline, jit_function, kernel
from fastw2v.jit.simd.bytes import (
    SCAN_BYTES,
    load_int64,
    mask_bytes_at_least,
    multiply_wide,
    pop_lowest_bit,
    store_int64,
)
from fastw2v.jit.simd.memory import get_address, prefetch
from fastw2v.tokenizers.compiled import LINE_END_BYTE, TOKEN_END_BYTE

BATCH_BYTES = 1024  # at most BATCH_BYTES + 1 tokens end in one batch
MAX_BATCH_ARENA_SIZE = 2 * BATCH_BYTES + MAX_TOKEN_BYTES  # bounds the int64s that a batch adds
PADDING_BYTES = SCAN_BYTES + 16  # zero bytes that must follow the text

# Indices into `HashTable.counters`.
TOKEN_COUNT, ARENA_END, OVERLONG_COUNT = range(3)

_OFFSET_BITS = 38
_OFFSET_MASK = (1 << _OFFSET_BITS) - 1
_TAG_MASK = (1 << 63 - _OFFSET_BITS) - 1
# Each contains a byte that is invalid in a token, so no input can zero a factor of the hash.
_SALTS = (0x2D358DCCFF6C78A5, 0x4B33A62EFFD4A9A3)
# For each length from 0 to 16, masks that select that many bytes of two int64s.
_PREFIX_MASKS = (np.tri(17, 16, -1, np.uint8) * np.uint8(255)).view(np.int64)


class HashTable(NamedTuple):
    slots: np.ndarray
    arena: np.ndarray  # its first int64 is unused, and so are the two after the last record
    counters: np.ndarray
    batch: np.ndarray  # (BATCH_BYTES + 2, 4): a token's address, length, tag and home slot


@inline
def _mix_bits(left: int, right: int) -> int:
    high, low = multiply_wide(left ^ _SALTS[0], right ^ _SALTS[1])
    return high ^ low


@inline
def _load_prefix(token_address: int, length: int) -> tuple[int, int]:
    """Return a token's first 16 bytes as two int64s, zero-padded."""
    mask_row = np.uint64(min(length, 16))
    return load_int64(token_address) & _PREFIX_MASKS[mask_row, 0], load_int64(
        token_address + 8
    ) & _PREFIX_MASKS[mask_row, 1]


@inline
def _hash_token(token_address: int, length: int) -> int:
    first, second = _load_prefix(token_address, length)
    value = _mix_bits(first, second ^ length)
    position = 16
    while position < length:
        value = _mix_bits(load_int64(token_address + min(position, length - 8)), value)
        position += 8
    return value


@inline
def _matches_record(record: int, token_address: int, length: int) -> bool:
    first, second = _load_prefix(token_address, length)
    stored_first, stored_second = _load_prefix(record + 8, length)
    difference = (load_int64(record) & 0xFFFF) ^ length
    difference |= (first ^ stored_first) | (second ^ stored_second)
    position = 16
    while position < length and difference == 0:
        chunk_start = min(position, length - 8)
        difference = load_int64(record + 8 + chunk_start) ^ load_int64(token_address + chunk_start)
        position += 8
    return difference == 0


@inline
def _get_record_size(length: int) -> int:
    return (length + 15) >> 3


@inline
def _get_next_slot(slots: np.ndarray, slot: int) -> int:
    return slot + 1 if slot + 1 < len(slots) else 0


@jit_function
def _hash_batch(table: HashTable, count: int) -> None:
    for i in range(count):
        value = _hash_token(table.batch[i, 0], table.batch[i, 1])
        home = multiply_wide(value, len(table.slots))[0]
        table.batch[i, 2], table.batch[i, 3] = value & _TAG_MASK, home
        prefetch(get_address(table.slots) + 8 * home)


@inline
def _find_token(table: HashTable, token_address: int, length: int, tag: int, slot: int) -> int:
    """Return a token's id or, if it is absent, the bitwise complement of a free slot for it."""
    while True:
        entry = table.slots[np.uint64(slot)]
        if entry == 0:
            return ~slot
        record = get_address(table.arena) + 8 * (entry & _OFFSET_MASK)
        if entry >> _OFFSET_BITS == tag and _matches_record(record, token_address, length):
            return load_int64(record) >> 16
        slot = _get_next_slot(table.slots, slot)


@inline
def _insert_token(table: HashTable, token_address: int, length: int, tag: int, slot: int) -> int:
    token_id, offset = table.counters[TOKEN_COUNT], table.counters[ARENA_END]
    table.slots[slot] = tag << _OFFSET_BITS | offset
    table.arena[offset] = token_id << 16 | length
    copy_bytes(token_address, get_address(table.arena) + 8 * offset + 8, length)
    table.counters[TOKEN_COUNT], table.counters[ARENA_END] = (
        token_id + 1,
        offset + _get_record_size(length),
    )
    return token_id


@inline
def copy_bytes(source: int, target: int, length: int) -> None:
    """Copy `length` bytes between addresses as int64s, overrunning by up to seven bytes."""
    position = 0
    while position < length:
        store_int64(target + position, load_int64(source + position))
        position += 8


@inline
def _append_token(token_address: int, length: int, token_bytes: np.ndarray, end: int) -> int:
    copy_bytes(token_address, get_address(token_bytes) + end, length)
    token_bytes[end + length] = TOKEN_END_BYTE
    return end + length + 1


@inline
def _scan_batch(
    table: HashTable, text: np.ndarray, start: int, scanned: int, stop: int
) -> tuple[int, int, int]:
    """Fill `table.batch` with the next tokens, and prefetch their records.

    Returns the token count, the next token's offset, and the offset at which scanning resumes.
    """
    base, batch = get_address(text), table.batch
    count, overlong_count, batch_stop = 0, 0, min(scanned + BATCH_BYTES, stop)
    while scanned < batch_stop:
        terminators = mask_bytes_at_least(base + scanned, LINE_END_BYTE)
        while terminators:
            offset, terminators = pop_lowest_bit(terminators)
            end = scanned + offset
            length = end - start
            batch[np.uint64(count), 0], batch[np.uint64(count), 1] = base + start, length
            count += (length > 0) & (length <= MAX_TOKEN_BYTES)
            overlong_count += length > MAX_TOKEN_BYTES
            # LINE_END_BYTE is looked up as a one-byte token.
            batch[np.uint64(count), 0], batch[np.uint64(count), 1] = base + end, 1
            count += TOKEN_END_BYTE - text[np.uint64(end)]
            start = end + 1
        scanned += SCAN_BYTES
    table.counters[OVERLONG_COUNT] += overlong_count
    _hash_batch(table, count)
    for i in range(count):
        entry = table.slots[np.uint64(batch[i, 3])]
        prefetch(get_address(table.arena) + 8 * (entry & _OFFSET_MASK) + 8)
    return count, start, scanned


@kernel
def intern_tokens(
    table: HashTable, text: np.ndarray, start: int, stop: int, capacity: int, ids: np.ndarray
) -> tuple[int, int]:
    """Write to `ids` the id of each token and line end in text[start:stop], inserting new tokens.

    Returns the offset at which to resume, and the number of ids. It stops early if another batch
    could exceed `capacity` tokens or overflow the arena.
    """
    batch, written, scanned = table.batch, 0, start
    while (
        scanned < stop
        and table.counters[TOKEN_COUNT] + BATCH_BYTES < capacity
        and table.counters[ARENA_END] + MAX_BATCH_ARENA_SIZE < len(table.arena)
    ):
        count, start, scanned = _scan_batch(table, text, start, scanned, stop)
        for i in range(count):
            token_id = _find_token(table, batch[i, 0], batch[i, 1], batch[i, 2], batch[i, 3])
            if token_id < 0:
                token_id = _insert_token(table, batch[i, 0], batch[i, 1], batch[i, 2], ~token_id)
            ids[np.uint64(written + i)] = token_id
        written += count
    return start, written


@kernel
def find_tokens(
    table: HashTable,
    text: np.ndarray,
    stop: int,
    ids: np.ndarray,
    counts: np.ndarray,
    miss_bytes: np.ndarray,
) -> tuple[int, int]:
    """Write the ids of the tokens in text[:stop] to `ids` and increment their `counts`.

    A token that is not in `table` gets a negative id and is appended to `miss_bytes`. Returns the
    number of ids and the length of `miss_bytes`.
    """
    batch, start, scanned, written, end = table.batch, 0, 0, 0, 0
    while scanned < stop:
        count, start, scanned = _scan_batch(table, text, start, scanned, stop)
        for i in range(count):
            token_address, length = batch[i, 0], batch[i, 1]
            token_id = _find_token(table, token_address, length, batch[i, 2], batch[i, 3])
            ids[np.uint64(written + i)] = token_id
            if token_id < 0:
                end = _append_token(token_address, length, miss_bytes, end)
            else:
                counts[np.uint64(token_id)] += 1
        written += count
    return written, end


@kernel
def rehash_records(table: HashTable, offset: int, stop: int) -> int:
    """Assign slots to the records that start in arena[offset:stop]; return the next offset."""
    arena, batch = get_address(table.arena), table.batch
    while offset < stop:
        count = 0
        while offset < stop and count < BATCH_BYTES // 4:
            length = table.arena[offset] & 0xFFFF
            batch[count, 0], batch[count, 1] = arena + 8 * offset + 8, length
            offset += _get_record_size(length)
            count += 1
        _hash_batch(table, count)
        for i in range(count):
            slot = batch[i, 3]
            while table.slots[slot]:
                slot = _get_next_slot(table.slots, slot)
            table.slots[slot] = batch[i, 2] << _OFFSET_BITS | ((batch[i, 0] - arena) >> 3) - 1
    return offset


@kernel
def serialize_tokens(
    arena: np.ndarray, offset: int, arena_end: int, mask: np.ndarray, out: np.ndarray
) -> tuple[int, int]:
    """Write the tokens selected by `mask` to `out`; return the next offset and the size written."""
    end = 0
    while offset < arena_end and end + MAX_TOKEN_BYTES + 8 < len(out):
        length = arena[offset] & 0xFFFF
        if mask[arena[offset] >> 16]:
            end = _append_token(get_address(arena) + 8 * offset + 8, length, out, end)
        offset += _get_record_size(length)
    return offset, end


@kernel
def count_tokens(ids: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(ids)):
        counts[np.uint32(ids[i])] += 1
