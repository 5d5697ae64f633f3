"""include/rondo/rondo_c.h, for ctypes."""

import ctypes
from ctypes import c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p

OnText = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_void_p)


class Model(c_void_p):
    """ctypes would turn a plain c_void_p into an int, and pass that on in 32 bits."""


class Options(ctypes.Structure):
    _fields_ = (
        ("device", c_char_p),
        ("context", c_int64),
        ("quantize", c_char_p),
        ("kv_cache", c_char_p),
        ("lora", c_char_p),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("max_tokens", c_int64),
        ("temperature", c_double),
        ("top_k", c_int64),
        ("top_p", c_double),
        ("min_p", c_double),
        ("repeat_penalty", c_double),
        ("seed", c_int64),
        ("stop", ctypes.POINTER(c_char_p)),
        ("stop_count", c_size_t),
    )


def load_library(bin_dir):
    library = ctypes.CDLL(bin_dir.parent / "lib" / "librondo_c.so")
    library.rondo_open.argtypes = c_char_p, c_char_p, c_int64
    library.rondo_open.restype = library.rondo_open_with.restype = Model
    library.rondo_default_request.restype = Request
    library.rondo_width.restype = c_int64
    library.rondo_error.restype = c_char_p
    return library


def appending_to(pieces):
    """A callback that keeps each piece of an answer."""

    @OnText
    def keep(piece, size, _user):
        pieces.append(ctypes.string_at(piece, size))
        return 0

    return keep
