"""Writes programs and files that the library itself would not."""

import ctypes
import json
import struct

from measuring.serving.paddle_files import message

# By their numbers in a ProgramDesc.
DTYPES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6, "uint8": 20}


def tensor_desc(dtype, shape):
    return message((1, DTYPES[dtype]), *((2, size) for size in shape))


def var(name, shape=(), dtype="float32", data=False, persistable=False):
    kind = message((1, 7), (3, message((1, tensor_desc(dtype, shape)))))
    return 3, message((1, name), (2, kind), (3, int(persistable)), (4, int(data)))


def op(kind, inputs, outputs, blocks=(), bodies=(), source="", **attributes):
    """An attribute is a whole number, a text, or a tensor as (dtype, shape, bytes)."""

    def typed(value):
        if isinstance(value, tuple):
            return (2, 100), (100, message((1, tensor_desc(*value[:2])), (2, value[2])))
        return ((2, 9), (13, value)) if isinstance(value, int) else ((2, 2), (5, value))

    return 4, message(
        (1, message(*((2, name) for name in inputs))),
        (2, message(*((2, name) for name in outputs))),
        (3, kind),
        *((4, message((1, name), *typed(value))) for name, value in attributes.items()),
        *((4, message((1, "block"), (2, 8), (12, index))) for index in blocks),
        *((4, message((1, "sub_block"), (2, 8), (12, index))) for index in bodies),
        (102, source),
    )


def block(*parts, parent=0, forward=-1, params=(), results=()):
    ends = [*((100, name) for name in params), *((101, name) for name in results)]
    return message((1, 0), (2, parent), *parts, (5, forward), *ends)


def program(*blocks):
    return message(*((1, each) for each in blocks), (100, 1))


def our_file(desc, feeds=(), fetches=(), **tensors):
    """With the right checksum. A tensor is (the format's code of its type, shape, bytes)."""
    metadata = {"format": "oarlock", "version": "1", "kind": "inference", "checksum": "0" * 16}
    header = {
        "__metadata__": metadata | {"feeds": json.dumps(feeds), "fetches": json.dumps(fetches)}
    }
    data = bytearray()
    for name, (code, shape, raw) in (tensors | {"@program": ("U8", [len(desc)], desc)}).items():
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": code, "shape": shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header, separators=",:").encode()
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    checksum = xxh3(text + data, ctypes.c_size_t(len(text) + len(data)))
    return struct.pack("<Q", len(text)) + text.replace(b"0" * 16, b"%016x" % checksum, 1) + data


def paddle_record(dtype, shape, raw=b""):
    desc = tensor_desc(dtype, shape)
    return struct.pack("<IQIi", 0, 0, 0, len(desc)) + desc + raw


def json_value(number, shape=(), dtype="f32"):
    return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": f"0.t_{dtype}"}, shape, "", []]}}


def json_op(kind, inputs=(), outputs=(), **attributes):
    named = [{"N": name, "AT": {"D": value}} for name, value in attributes.items()]
    return {"#": kind, "I": [{"%": each} for each in inputs], "O": list(outputs), "A": named}


def json_region(ops):
    return {"blocks": [{"args": [], "ops": ops}]}


def json_program(ops):
    whole = {"base_code": {"magic": "pir"}, "program": {"regions": [json_region(ops)]}}
    return json.dumps(whole, separators=",:").encode()
