"""Looks into protobuf messages and edits them, by the numbers of their fields."""

from measuring.serving.paddle_files import message


def _fields(encoded):
    """Yields (number, value, all of the field's bytes)."""
    place = 0

    def varint():
        nonlocal place
        number = shift = 0
        while True:
            byte = encoded[place]
            number, shift, place = number | (byte & 127) << shift, shift + 7, place + 1
            if byte < 128:
                return number

    while place < len(encoded):
        start = place
        number, wire = divmod(varint(), 8)
        value = varint() if wire in (0, 2) else {1: 8, 5: 4}[wire]
        if wire != 0:
            value, place = encoded[place : place + value], place + value
        yield number, value, encoded[start:place]


def values(encoded, number):
    return [value for each, value, _ in _fields(encoded) if each == number]


def rewritten(encoded, path, change):
    """With `change(value)` in place of each field at the end of `path`. None drops the field."""
    pieces = []
    for number, value, whole in _fields(encoded):
        if number != path[0]:
            pieces.append(whole)
        elif (new := rewritten(value, path[1:], change) if path[1:] else change(value)) is not None:
            pieces.append(message((number, new)))
    return b"".join(pieces)
