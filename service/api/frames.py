"""The plain WebSocket frame (RFC 6455, section 5.2): one whole text message.

`websockets` takes a fifth of a post's time to read and write these. It still gets all other frames.
"""

from websockets.speedups import apply_mask

_WHOLE_TEXT, _MASKED, _TWO_BYTES, _EIGHT_BYTES = 0x81, 0x80, 126, 127
_MASK_BYTES = 4


def first_frame(data: bytearray, longest: int) -> tuple[int, bytes | None]:
    """Its size, or zero until it has all come; and its message, if it is a plain one.

    A frame with too long a payload ends at its header, which is enough to refuse it by.
    """
    if len(data) < 2:
        return 0, None
    start, masked, length = 2, data[1] & _MASKED, data[1] & ~_MASKED
    if length >= _TWO_BYTES:
        start = 4 if length == _TWO_BYTES else 10
        length = int.from_bytes(data[2:start])
    start += _MASK_BYTES if masked else 0
    end = start + length if length <= longest else start
    if len(data) < end:
        return 0, None
    if data[0] == _WHOLE_TEXT and masked and length <= longest:
        return end, apply_mask(data[start:end], data[start - _MASK_BYTES : start])
    return end, None


def text_frame(message: bytes) -> bytes:
    length = len(message)
    if length < _TWO_BYTES:
        return b"%c%c%b" % (_WHOLE_TEXT, length, message)
    code, size = (_TWO_BYTES, 2) if length < 1 << 16 else (_EIGHT_BYTES, 8)
    return b"%c%c%b%b" % (_WHOLE_TEXT, code, length.to_bytes(size), message)
