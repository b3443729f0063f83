"""The bytes of a path, of stdin or of an open file, decompressed where they are gzip."""

import codecs
import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import IO, Any, TypeAlias

from csi_edge.errors import InputError, MissingExtraError
from csi_edge.formats.limits import MAX_FILE_BYTES, MAX_LINE_CHARACTERS, check_expansion

SourceLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

HEAD_BYTES = 64 << 10
_BLOCK_BYTES = 256 << 10  # stays in cache between reading and decoding
_GZIP_MAGIC = b"\x1f\x8b"


class Source:
    """Read once, front to back, so that a pipe serves as well as a file."""

    def __init__(self, name: str, file: IO[bytes], is_own: bool = False) -> None:
        """`is_own` says that the file was opened for this, so its content starts at 0."""
        self.name = name
        self._file, self._is_own = file, is_own
        self._start = file.tell() if getattr(file, "seekable", bool)() else None
        self._on_disk = file if is_own else None
        self.cut = False  # whether a gzip stream ended early
        self.stored_bytes = 0  # that have been read so far, before any unpacking
        self._blocks = self._counted(_blocks_of(file))
        if self.peek(len(_GZIP_MAGIC)) == _GZIP_MAGIC:
            self._blocks, self._on_disk = self._inflate(self._blocks), None

    def peek(self, size: int = HEAD_BYTES) -> bytes:
        head = b""
        while len(head) < size and (block := next(self._blocks, b"")):
            head += block
        self._blocks = chain([head] if head else [], self._blocks)
        return head[:size]

    @property
    def is_seekable(self) -> bool:
        return self._start is not None

    def repeatable(self) -> "Source":
        """A source that can be read `again`. A pipe's content is kept in memory for that."""
        return self if self.is_seekable else Source(self.name, io.BytesIO(self.whole()))

    def again(self) -> "Source":
        self._file.seek(self._start or 0)
        return Source(self.name, self._file, self._is_own)

    def blocks(self) -> Iterator[bytes]:
        """The content in blocks, each as soon as it arrives."""
        return self._blocks

    def seekable(self) -> IO[bytes]:
        """The content as a file, for the formats that are not read front to back."""
        if self._on_disk and self._size_on_disk(MAX_FILE_BYTES):
            self._on_disk.seek(0)
            return self._on_disk
        return io.BytesIO(self.whole())

    def _size_on_disk(self, limit: int) -> int:
        """The file's size, or 0 for a pipe. Refuses a file past the limit before it is read."""
        size = (
            os.fstat(self._on_disk.fileno()).st_size
            if self._on_disk and self._on_disk.seekable()
            else 0
        )
        _check_size(size, limit)
        return size

    def whole(self, limit: int = MAX_FILE_BYTES) -> bytes:
        self._size_on_disk(limit)
        content = io.BytesIO()
        for block in self._blocks:
            _check_size(content.tell() + len(block), limit)
            check_expansion(content.tell(), self.stored_bytes)
            content.write(block)
        if self.cut:
            raise InputError("the gzip stream is cut short")
        return content.getvalue()

    def paragraphs(self, size: int) -> Iterator[str]:
        """Whole lines, over `size` characters at a time. Serial noise becomes U+FFFD."""
        encoding = text_encoding(self.peek(2))
        text = io.TextIOWrapper(_as_file(self._blocks), encoding, "replace")
        characters = 0
        while lines := text.read(size) + text.readline(MAX_LINE_CHARACTERS):
            if len(lines) == size + MAX_LINE_CHARACTERS:
                raise InputError(f"a line is past the limit of {MAX_LINE_CHARACTERS} characters")
            check_expansion(characters := characters + len(lines), self.stored_bytes)
            yield lines

    def _counted(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self.stored_bytes += len(block)
            yield block

    def _inflate(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        import gzip
        import zlib

        try:
            yield from _blocks_of(gzip.GzipFile(fileobj=_as_file(blocks)))
        except EOFError:
            self.cut = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the gzip stream is damaged ({error})") from error


@contextmanager
def open_source(source: SourceLike) -> Iterator[Source]:
    """Whatever goes wrong inside the block becomes an InputError that names the source."""
    name = source_name(source)
    try:
        with ExitStack() as stack:
            if not isinstance(source, str | os.PathLike):
                yield Source(name, source)
            elif os.fspath(source) != "-":
                yield Source(name, stack.enter_context(io.FileIO(source)), is_own=True)
            elif sys.stdin.isatty():
                raise InputError("is a terminal; pipe a capture into it")
            else:
                yield Source(name, sys.stdin.buffer)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error


def head_of(path: str | os.PathLike[str]) -> bytes:
    """A file's first bytes, unpacked. It is quicker than opening a `Source` for them."""
    with suppress(OSError), io.FileIO(path) as file:
        if not (head := file.read(HEAD_BYTES) or b"").startswith(_GZIP_MAGIC):
            return head
    with open_source(path) as source:
        return source.peek()


@contextmanager
def reporting_damage(verdict: str = "is damaged or cut short") -> Iterator[None]:
    """Turns the many exceptions that libraries raise on a damaged file into an InputError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MissingExtraError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{verdict} ({error!s:.100})") from error


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"is past the limit of {limit >> 20} MiB for this kind of file")


def source_name(source: SourceLike) -> str:
    if isinstance(source, str | os.PathLike):
        return "stdin" if os.fspath(source) == "-" else os.fspath(source)
    return str(getattr(source, "name", "stream"))


def text_encoding(head: bytes) -> str:
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def head_text(head: bytes) -> str:
    return head.decode(text_encoding(head), "replace")


def _blocks_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    read = getattr(file, "read1", file.read)
    while block := read(_BLOCK_BYTES):
        yield block


def _as_file(blocks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_BlockFile(blocks), _BLOCK_BYTES)


class _BlockFile(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
