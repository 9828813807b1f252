"""The files that `fumehood scan` reads, as text that encodes back to the same bytes."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from io import BufferedReader

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SNIFFED = 8192
_UNDECODED = re.compile(r"[\udc80-\udcff]")


class Source:
    """One open file. Its encoding is UTF-8 unless a byte order mark names another."""

    def __init__(self, file: BufferedReader) -> None:
        self._file, self._head = file, b""
        while any(mark.startswith(self._head) for mark, _ in _MARKS) and (more := file.read1(_SNIFFED)):
            self._head += more
        self._encoding = next((name for mark, name in _MARKS if self._head.startswith(mark)), "utf-8")
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "surrogatepass"
        self.is_binary = self._encoding == "utf-8" and b"\0" in self._head
        self.is_misread = False
        """Whether the text so far had bytes that are not UTF-8."""

    def chunks(self, size: int, is_prompt: bool) -> Iterator[tuple[str, bool]]:
        """Each with whether it is the last. A prompt one is whatever a pipe has, and waits for no more."""
        decode = codecs.getincrementaldecoder(self._encoding)(self._errors).decode
        data = self._head
        while True:
            if not is_prompt:
                data += self._file.read(size)
            is_last = not data if is_prompt else len(data) < size
            text = decode(data, is_last)
            if self._encoding == "utf-8" and not (self.is_binary or self.is_misread or text.isascii()):
                self.is_misread = bool(_UNDECODED.search(text))
            yield text, is_last
            if is_last:
                return
            data = self._file.read1(size) if is_prompt else b""

    def encode(self, text: str) -> bytes:
        return text.encode(self._encoding, self._errors)


def walk(folder: str, skip: Callable[[str, str], None], fail: Callable[[str, str], None]) -> Iterator[str]:
    """The regular files, in order. No link is followed, and whatever is left out is reported."""
    folders = [folder]
    while folders:
        try:
            with os.scandir(current := folders.pop()) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            fail(current, error.strerror or str(error))
            continue
        below = []
        for entry in entries:
            path = entry.path.removeprefix("./")
            if entry.is_symlink():
                skip(path, "a symbolic link")
            elif entry.is_file():
                yield path
            elif not entry.is_dir():
                skip(path, "a FIFO, socket or device")
            elif entry.name == ".git":
                skip(path, "git's own folder")
            else:
                below.append(path)
        folders += reversed(below)
