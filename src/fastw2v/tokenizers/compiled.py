"""Compiled tokenization of a text stream.

The output format is *token bytes*: UTF-8 in which each token is followed by one or more of
`TOKEN_END_BYTE` and `LINE_END_BYTE`, neither of which occurs in UTF-8. The token table reads only
this format, whatever the tokenizer.
"""

import functools
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from fastw2v.config.corpus import MAX_TOKEN_BYTES, TextSettings
from fastw2v.jit.compile import kernel
from fastw2v.jit.simd.bytes import (
    SCAN_BYTES,
    mask_bytes_at_least,
    pop_lowest_bit,
    select_branchless,
    store_int64,
)
from fastw2v.jit.simd.memory import get_address
from fastw2v.system.parallel import map_buffered
from fastw2v.tokenizers.characters import (
    BYTE_ORDER_MARK,
    PHRASE_BREAK,
    SENTENCE_MARKER,
    START_STATE,
    Action,
    Boundary,
    StateMachine,
)
from fastw2v.tokenizers.registry import encode_utf8, get_tokenizer

LINE_END_BYTE = 0xFE
TOKEN_END_BYTE = 0xFF

# An entry of the character table is an int64 that packs the output bytes, their count and the
# offset of the class's transitions. It is 0 until the code point's page has been classified.
_LENGTH_SHIFT, _CLASS_SHIFT = 32, 40
_PAGE_SIZE = 128  # code points
_BOUNDARY_BYTES = {
    Boundary.NONE: b"",
    Boundary.TOKEN: bytes([TOKEN_END_BYTE]),
    Boundary.PHRASE: bytes([TOKEN_END_BYTE, ord(PHRASE_BREAK), TOKEN_END_BYTE]),
    Boundary.LINE: bytes([LINE_END_BYTE]),
}
# The kernel loads each field of a transition separately, which is faster than unpacking bits.
_TRANSITION = np.dtype(
    [
        ("boundary", "<u4"),  # its bytes
        ("boundary_length", "u1"),
        ("length_mask", "u1"),  # 0 if the character is skipped
        ("is_kept", "u1"),
        ("next_state", "u1"),
    ]
)
_MAX_BYTES_PER_CHARACTER = 4 + len(_BOUNDARY_BYTES[Boundary.PHRASE])

_SIGMA = "Σ"  # its lowercase form depends on its position in the word


@functools.cache
def _build_unicode_space_table() -> np.ndarray:
    """Return a bitmap of the non-ASCII whitespace characters.

    The low six bits of a character's first two UTF-8 bytes index the table, and those of its
    third byte select the bit. A two-byte character has all bits set.
    """
    table = np.zeros((64, 64), np.uint64)
    chars = np.arange(0x80, 0x10000, dtype=np.uint32).view("U1")
    for first, second, *third in map(encode_utf8, chars[np.strings.isspace(chars)].tolist()):
        table[first & 63, second & 63] |= np.uint64(1 << (third[0] & 63) if third else 2**64 - 1)
    return table.view(np.int64)


@kernel
def _replace_whitespace(
    text: np.ndarray, space_table: np.ndarray, out: np.ndarray, lowercase: bool, all_spaces: bool
) -> None:
    """Copy the UTF-8 `text` to `out`, replacing whitespace with terminator bytes.

    `lowercase` affects only ASCII. Without `all_spaces`, only spaces and tabs separate tokens.
    LLVM vectorizes the first loop, which makes this many times as fast as the state machine.
    """
    size, case_offset = len(text), np.uint8(32 if lowercase else 0)
    for i in range(size):
        byte = text[i]
        output_byte = np.uint8(byte + case_offset) if (byte >= 65) & (byte <= 90) else byte
        is_space = ((byte >= 9) & (byte <= 13)) | ((byte >= 28) & (byte <= 32))
        is_space &= all_spaces | (byte == 9) | (byte == 32)
        output_byte = np.uint8(TOKEN_END_BYTE) if is_space else output_byte
        out[i] = np.uint8(LINE_END_BYTE) if byte == 10 else output_byte
    for start in range(0, size if all_spaces else 0, SCAN_BYTES):
        if start + SCAN_BYTES <= size:
            lead_mask = mask_bytes_at_least(get_address(text) + start, 0xC2)
        else:
            lead_mask = (1 << size - start) - 1  # test each remaining byte
        while lead_mask:
            offset, lead_mask = pop_lowest_bit(lead_mask)
            first, second = np.uint64(start + offset), np.uint64(start + offset + 1)
            if text[first] >= 0xC2:
                last = second + np.uint64(text[first] >= 0xE0)
                if (space_table[text[first] & 63, text[second] & 63] >> (text[last] & 63)) & 1:
                    out[first] = out[second] = out[last] = TOKEN_END_BYTE


@kernel
def _run_state_machine(
    code_points: np.ndarray,
    character_table: np.ndarray,
    transitions: np.ndarray,
    out: np.ndarray,
    cursor: np.ndarray,
) -> int:
    """Tokenize `code_points` into `out` up to the first unclassified one; return the count read.

    `cursor` is updated in place. It holds the state, the end offset in `out`, and that offset
    without the characters that are pending from `Action.HOLD`.
    """
    state, end, committed_end = np.uint64(cursor[0]), cursor[1], cursor[2]
    base, consumed_count = get_address(out), len(code_points)
    for i in range(len(code_points)):
        entry = character_table[code_points[i]]
        if entry == 0:
            consumed_count = i
            break
        transition = transitions[np.uint64(entry >> _CLASS_SHIFT) + state]
        state, boundary_length = np.uint64(transition.next_state), transition.boundary_length
        length, is_kept = (entry >> _LENGTH_SHIFT) & transition.length_mask, transition.is_kept != 0
        end = select_branchless(boundary_length != 0, committed_end, end)
        store_int64(base + end, np.int64(transition.boundary))
        end += boundary_length
        store_int64(base + end, entry)
        end += length
        committed_end = select_branchless(is_kept, end, committed_end + boundary_length)
    cursor[0], cursor[1], cursor[2] = state, end, committed_end
    return consumed_count


def _build_transition_table(machine: StateMachine, marks_phrases: bool) -> np.ndarray:
    """Return the transitions of `machine` by class, then by state. The start state has index 0."""
    state_indices = {state: i for i, state in enumerate(dict.fromkeys([START_STATE, *machine]))}
    rows = []
    for char_class in machine[START_STATE]:
        for state in state_indices:
            action, next_state, boundary = machine[state][char_class]
            data = _BOUNDARY_BYTES[boundary][: None if marks_phrases else 1]
            boundary_fields = int.from_bytes(data, "little"), len(data)
            action_fields = 0 if action is Action.SKIP else 0xFF, action is Action.KEEP
            rows.append((*boundary_fields, *action_fields, state_indices[next_state]))
    return np.array(rows, _TRANSITION)


def _replace_sentence_markers(token_bytes: np.ndarray) -> None:
    """Overwrite each token that equals `SENTENCE_MARKER` with a line terminator."""
    marker = SENTENCE_MARKER.encode()
    starts = np.flatnonzero(token_bytes[: -len(marker)] == marker[0])
    for offset in range(1, len(marker)):
        starts = starts[token_bytes[starts + offset] == marker[offset]]
    # Index -1 wraps around to the last byte, which is a terminator.
    preceding, following = token_bytes[starts - 1], token_bytes[starts + len(marker)]
    starts = starts[(preceding >= LINE_END_BYTE) & (following >= LINE_END_BYTE)]
    for offset in range(len(marker)):
        token_bytes[starts + offset] = TOKEN_END_BYTE if offset else LINE_END_BYTE


class BlockTokenizer:
    """A streaming tokenizer. An unterminated token stays buffered until the next block.

    With `marks_phrases`, dropped punctuation becomes the token `PHRASE_BREAK`.
    """

    def __init__(self, settings: TextSettings, marks_phrases: bool = False) -> None:
        self._tokenizer = get_tokenizer(settings)
        self._lowercase = settings.lowercase
        self._character_table = np.zeros(sys.maxunicode + 1, np.int64)
        machine = self._tokenizer.get_machine()
        self._transitions = _build_transition_table(machine, marks_phrases)
        self._class_offsets = {
            name: i * len(machine) for i, name in enumerate(machine[START_STATE])
        }
        self._buffer = bytearray()
        self._cursor = np.zeros(3, np.int64)  # see `_run_state_machine`

    def tokenize_block(self, text: str) -> bytes:
        """Return the token bytes of the tokens that end in `text`."""
        pending = self._buffer[: self._cursor[1]]
        if len(self._buffer) < (
            capacity := len(pending) + _MAX_BYTES_PER_CHARACTER * len(text) + 8
        ):
            self._buffer = pending + bytes(capacity + 2 * MAX_TOKEN_BYTES)
        self._append_text(text, np.frombuffer(self._buffer, np.uint8))
        _, end, committed_end = self._cursor.tolist()
        stop = self._buffer.rfind(TOKEN_END_BYTE, 0, end) + 1
        stop = max(stop, self._buffer.rfind(LINE_END_BYTE, stop, end) + 1)
        if self._lowercase and (_SIGMA in text or _SIGMA.encode() in pending):
            self._lowercase_sigma_tokens(stop)
        if self._tokenizer.is_word2vec_c and self._buffer.find(b"<", 0, stop) >= 0:
            _replace_sentence_markers(np.frombuffer(self._buffer, np.uint8, stop))
        token_bytes = bytes(memoryview(self._buffer)[:stop])
        # One byte beyond the limit suffices for the token to be skipped as overlong.
        pending_size = min(end - stop, MAX_TOKEN_BYTES + 1)
        self._buffer[:pending_size] = self._buffer[stop : stop + pending_size]
        self._cursor[1:] = pending_size, min(committed_end - stop, pending_size)
        return token_bytes

    def _append_text(self, text: str, out: np.ndarray) -> None:
        if self._tokenizer.split and (text.isascii() or not self._lowercase):
            all_spaces = not self._tokenizer.is_word2vec_c
            # A search is faster than a replace that has no match.
            if all_spaces and BYTE_ORDER_MARK in text:
                text = text.replace(BYTE_ORDER_MARK, "")
            data, table = np.frombuffer(encode_utf8(text), np.uint8), _build_unicode_space_table()
            _replace_whitespace(data, table, out[self._cursor[1] :], self._lowercase, all_spaces)
            self._cursor[1:] += len(data)
            return
        code_points = np.frombuffer(text.encode("utf-32", "surrogatepass"), np.uint32)[1:]
        while True:
            consumed_count = _run_state_machine(
                code_points, self._character_table, self._transitions, out, self._cursor
            )
            if not len(code_points := code_points[consumed_count:]):
                return
            self._classify_page(int(code_points[0]) // _PAGE_SIZE)

    def _classify_page(self, page: int) -> None:
        for code_point in range(page * _PAGE_SIZE, (page + 1) * _PAGE_SIZE):
            char_class, output = self._tokenizer.classify_character(chr(code_point))
            data = encode_utf8(output.lower() if self._lowercase and output != _SIGMA else output)
            metadata = len(data) << _LENGTH_SHIFT | self._class_offsets[char_class] << _CLASS_SHIFT
            self._character_table[code_point] = int.from_bytes(data, "little") | metadata

    def _lowercase_sigma_tokens(self, stop: int) -> None:
        """Lowercase, in place, each token before offset `stop` that contains a capital sigma."""
        buffer, end = self._buffer, 0
        while (index := buffer.find(_SIGMA.encode(), end, stop)) >= 0:
            start = max(buffer.rfind(TOKEN_END_BYTE, end, index), end)
            end = buffer.find(TOKEN_END_BYTE, index, stop)
            end = stop if end < 0 else end
            token = buffer[start:end].decode(errors="surrogateescape").lower()
            buffer[start:end] = token.encode(errors="surrogateescape")


def tokenize_blocks(
    blocks: Iterable[str],
    settings: TextSettings,
    use_thread: bool = False,
    marks_phrases: bool = False,
) -> Iterator[bytes]:
    """Yield token bytes for `blocks`, which may be split anywhere but must end in a line feed.

    With `use_thread`, tokenization runs on a background thread. See `BlockTokenizer` for
    `marks_phrases`.
    """
    tokenizer = BlockTokenizer(settings, marks_phrases)
    tokenizer.tokenize_block("")  # compile on the calling thread, which SIGINT can interrupt
    return map_buffered(tokenizer.tokenize_block, blocks, int(use_thread))
