"""Escaping of control characters in untrusted text, for terminals, messages and TSV."""


def escape_text(text: str) -> str:
    r"""Escape the control characters and non-UTF-8 bytes in `text`, as `\t`, `\x1b` or `\xe3`."""
    return text if text.isprintable() else text.translate(_ESCAPES)


def escape_field(text: str) -> str:
    r"""Return a reversible `escape_text(text)`: `\` is doubled, and `\x80` is always a byte."""
    if text.isprintable() and "\\" not in text:
        return text
    return escape_text(text.translate(_AMBIGUOUS_ESCAPES))


def escape_controls(text: str) -> str:
    """Escape the characters that a terminal would interpret, except tabs and newlines."""
    return text.translate(_TERMINAL_ESCAPES)


def quote_text(text: str, max_length: int = 60) -> str:
    """Return `text` for an error message: truncated to `max_length`, escaped and quoted."""
    return f"'{escape_text(text[:max_length])}{'...' if len(text) > max_length else ''}'"


_UNSAFE_CODE_POINTS = [
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),  # line separators, and bidirectional overrides
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),
    0xFFFE,  # these two are not allowed in XML
    0xFFFF,
]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE_CODE_POINTS}
# Bytes that are not UTF-8 are decoded to these surrogates.
_ESCAPES |= {0xDC00 + byte: f"\\x{byte:02x}" for byte in range(0x80, 0x100)}
_TERMINAL_ESCAPES = {code: text for code, text in _ESCAPES.items() if chr(code) not in "\t\n"}
_AMBIGUOUS_ESCAPES = {ord("\\"): "\\\\"} | {code: f"\\u{code:04x}" for code in range(0x80, 0xA0)}
