"""Reading a pickle as plain data.

`pickle.Unpickler` stays unsafe even when `find_class` is restricted: a few bytes can make it
allocate gigabytes or hash for ever, and NumPy's own `__setstate__` builds object arrays. So the
opcodes that collectors use are interpreted here, and nothing that a file names is ever imported
or called. No object is larger than the bytes that describe it.
"""

import io
import pickletools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from csi_edge._packets import pickled_packets
from csi_edge.errors import InputError
from csi_edge.formats.limits import MAX_PICKLE_OPCODES

_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"} | {
    form.format(kind)
    for kind in ("BYTES", "UNICODE")
    for form in ("SHORT_BIN{}", "BIN{}", "BIN{}8")
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_IGNORED = {"PROTO", "FRAME", "STOP"}
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}  # others: to the mark
_ALLOWED_GLOBALS = re.compile(
    r"numpy\.(ndarray|dtype)|numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)"
    r"|collections\.(OrderedDict|defaultdict)|(builtins|__builtin__)\.(dict|bytes)|_codecs\.encode"
)
_NUMERIC_DTYPE = re.compile(r"[iu][1248]|f[248]|c(8|16)")


@dataclass(frozen=True)
class _Global:
    name: str


@dataclass
class _Unfinished:
    """A dtype or an array, whose state follows in a BUILD."""

    value: Any = None


def load_pickle(content: bytes) -> object:
    """Dicts, lists, tuples, numbers, text, bytes and read-only numeric arrays."""
    machine, file = _Machine(len(content)), io.BytesIO(content)
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
            if count == MAX_PICKLE_OPCODES:
                raise InputError(f"is past the limit of {MAX_PICKLE_OPCODES} pickle opcodes")
            machine.run(opcode.name, argument)
            if opcode.name in ("MARK", "FRAME"):
                file.seek(machine.run_packets(content, file.tell()))
        (result,) = machine.stack
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"is a damaged or cut pickle ({error!s:.80})") from error
    return result


class _Machine:
    def __init__(self, size: int) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, object] = {}
        self._text_left = size  # or one remembered string could be encoded again and again

    def run(self, name: str, argument: Any) -> None:
        stack = self.stack
        if name in _LITERALS:
            stack.append(argument)
        elif name == "BYTEARRAY8":
            stack.append(bytes(argument))
        elif name == "MEMOIZE":
            self._memo[len(self._memo)] = stack[-1]
        elif name in ("BINPUT", "LONG_BINPUT"):
            self._memo[argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(_finished(self._memo[argument]))
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("EMPTY_DICT", "EMPTY_LIST"):
            stack.append({} if name == "EMPTY_DICT" else [])
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name.startswith(("TUPLE", "APPEND", "SETITEM")):
            self._collect(name)
        elif name == "GLOBAL":
            stack.append(_allowed(argument.replace(" ", ".")))
        elif name == "STACK_GLOBAL":
            stack[-2:] = [_allowed(".".join(stack[-2:]))]
        elif name == "REDUCE":
            stack[-2:] = [self._call(*stack[-2:])]
        elif name == "BUILD":
            stack[-2:] = [_build(*stack[-2:])]
        elif name not in _IGNORED:
            raise InputError(f"is a pickle that uses {name}, which no CSI file needs")

    def run_packets(self, content: bytes, at: int) -> int:
        """A short cut through what makes up nearly all of a .dat file. Returns where it ends."""
        items, end = pickled_packets(content, at)
        self._memo.update(enumerate(items[1::2], len(self._memo)))
        self.stack += items
        return end

    def _collect(self, name: str) -> None:
        start = len(self.stack) - _TAKES[name] if name in _TAKES else self._marks.pop()
        items = self.stack[start:]
        del self.stack[start:]
        if name.startswith("TUPLE"):
            self.stack.append(tuple(items))
        elif name.startswith("APPEND"):
            list.extend(self.stack[-1], items)
        else:
            _check_keys(items[::2])
            dict.update(self.stack[-1], zip(items[::2], items[1::2], strict=True))

    def _call(self, function: object, arguments: object) -> object:
        match function, arguments:
            case _Global("OrderedDict" | "defaultdict"), tuple():
                return {}
            case _Global("bytes"), ():
                return b""
            case _Global("encode"), (str(text), "latin1") if len(text) <= self._text_left:
                self._text_left -= len(text)
                return text.encode("latin1")
            case _Global("dtype"), (str(code), _, _):
                if not _NUMERIC_DTYPE.fullmatch(code):
                    raise InputError(f"is a pickle with an array of {code!r:.20}, not of numbers")
                return _Unfinished(np.dtype(code))
            case _Global("_reconstruct"), _:
                return _Unfinished()
            case _Global("scalar"), (np.dtype() as dtype, bytes(data)):
                return np.frombuffer(data, dtype).item()
            case _Global("_frombuffer"), (data, dtype, shape, order):
                return _array(data, dtype, shape, order == "F")
        raise ValueError("a call that makes no sense")


def _check_keys(keys: list[Any]) -> None:
    """Nested tuples and huge integers make slow keys."""
    kinds = set(map(type, keys))
    integers = keys if kinds == {int} else [key for key in keys if type(key) is int]
    if not kinds <= {str, float, int} or max(map(abs, integers), default=0) >> 63:
        raise InputError("is a pickle whose keys are neither text nor times")


def _allowed(name: str) -> _Global:
    if not _ALLOWED_GLOBALS.fullmatch(name):
        raise InputError(f"is a pickle that would run {name!r:.80}; only plain data is read")
    return _Global(name.rpartition(".")[2])


def _build(target: object, state: object) -> object:
    match target, state:
        case _Unfinished(np.dtype() as dtype) as made, (3, "<" | ">" | "|" as order, *_):
            made.value = dtype.newbyteorder(order)
        case _Unfinished(None) as made, (1, shape, dtype, bool(fortran_order), data):
            made.value = _array(data, dtype, shape, fortran_order)
        case _:
            raise ValueError("a state that makes no sense")
    return made.value


def _finished(value: object) -> object:
    return value.value if isinstance(value, _Unfinished) else value


def _array(data: object, dtype: object, shape: object, fortran_order: bool) -> object:
    if not (
        isinstance(data, bytes)
        and isinstance(dtype, np.dtype)
        and isinstance(shape, tuple)
        and len(shape) <= 8
        and all(type(size) is int for size in shape)
    ):
        raise ValueError("an array that makes no sense")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")
