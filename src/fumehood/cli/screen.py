"""Follow what a program writes to a terminal, so as to borrow the screen and give it back. No I/O.

Output passes only in whole sequences and characters, so a question can come between any two writes. The
question is drawn on the alternate screen, and the terminal itself keeps the main one. A program that was on
the alternate screen gets it back by a replay of what it drew there, less its queries and bells.

The settings that could hide a question are reset whether or not we saw them change. What we saw serves only
to restore them, so a program that misleads us spoils nothing but its own screen.
"""

import re

_SEQUENCE = re.compile(
    rb"\x1b\[(?P<parameters>[0-?]*+[ -/]*+)(?P<final>[@-~])"
    rb"|\x1b\][^\x07\x18\x1a\x1b]*+(?:\x07|\x1b\\)"
    rb"|\x1b[PX^_][^\x18\x1a\x1b]*+\x1b\\"
    rb"|\x1b(?:[ -/]++[0-~]|[0-OQ-WYZ\\`-~])"
    rb"|[\x05\x07\x0e\x0f]"
)
_UNFINISHED = re.compile(
    rb"(?:\x1b(?:\[[0-?]*+[ -/]*+|\][^\x07\x18\x1a\x1b]*+\x1b?|[PX^_][^\x18\x1a\x1b]*+\x1b?|[ -/]*+)"
    rb"|[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z"
)
_MAY_END = re.compile(rb"[\x07\x18\x1a\x1b]")
_DRAWS = re.compile(
    rb"\x1b\[(?:[0-9;:]*[@A-MPSTXZ`abdefmrsu]|\??[0-9;]*[hl])|\x1b[78DEM]|\x1b[()*+#].|\x1b\]8;.*|[\x0e\x0f]",
    re.DOTALL,
)
_RECOLOURS = re.compile(rb"(?:\x1b\]|\xc2\x9d)0*(?:4|5|1[0-9]|21|104|11[0-9])(?![0-9])(?![0-9;]*\?)")
_ALTERNATE = (b"47", b"1047", b"1049")
_USUAL = {
    b"?5": b"l",  # Reverse video.
    b"?6": b"l",  # Positions count from the scroll region.
    b"?7": b"h",  # Lines wrap.
    b"?25": b"h",  # The cursor shows.
    b"?69": b"l",  # Left and right margins.
    **dict.fromkeys((b"?9", b"?1000", b"?1002", b"?1003", b"?1004"), b"l"),  # Reports of mouse and focus.
    b"?2004": b"l",  # Pasted text is marked.
    b"?2026": b"l",  # Drawing is put off.
    b"4": b"l",  # Letters are inserted.
}
_UNSTICK = b"\x18\x1b\\\x1b<\x1b[4i"  # Leave any sequence, VT52 mode and the printer.
_LETTERS = b"\x1b[0m\x1b(B\x0f"
_PALETTE = b"\x1b]104\x07\x1b]110\x07\x1b]111\x07"
_LONGEST_SEQUENCE = 8 << 20
_LONGEST_REPLAY = 1 << 20
_LONGEST_SETTING = 1 << 14


class _Settings:
    def __init__(self) -> None:
        self.modes: dict[bytes, bytes] = {}
        self.region = self.style = self.shift = self.charset = self.other_keys = b""

    def layout(self) -> bytes:
        """These move the cursor."""
        changed = (b"\x1b[" + mode + state for mode, state in self.modes.items() if state != _USUAL[mode])
        return _usual_modes() + b"".join(changed) + (self.region or b"\x1b[r")

    def letters(self) -> bytes:
        return _LETTERS + self.style + self.charset + self.shift + self.other_keys


class Screen:
    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._settings, self._palette = _Settings(), b""
        self._is_recoloured = self._has_key_protocol = False
        self._alternate = self._entry = b""
        self._drawn: bytearray | None = None

    @property
    def needs_redrawing(self) -> bool:
        """Whether the program has to draw its screen again itself."""
        return bool(self._alternate) and self._drawn is None

    def feed(self, data: bytes) -> bytes:
        """What may be written now."""
        held = self._unfinished
        in_string = len(held) > 256 and held[-1] != 0x1B and not _MAY_END.search(data)
        held += data
        if in_string and len(held) <= _LONGEST_SEQUENCE:
            return b""
        tail = _UNFINISHED.search(held)
        cut = tail.start() if tail and len(held) - tail.start() <= _LONGEST_SEQUENCE else len(held)
        whole, self._unfinished = bytes(held[:cut]), held[cut:]
        self._is_recoloured |= bool(_RECOLOURS.search(whole))
        position = 0
        for sequence in _SEQUENCE.finditer(whole):
            self._keep(whole[position : sequence.start()])
            self._follow(sequence)
            position = sequence.end()
        self._keep(whole[position:])
        return whole

    def rest(self) -> bytes:
        return bytes(self._unfinished)

    def resized(self) -> None:
        self._drawn, self._settings.region = None, b""

    def borrow(self) -> bytes:
        leave = b"\x1b[?%bl" % self._alternate if self._alternate else b""
        keys = b"\x1b[>0u" * self._has_key_protocol + b"\x1b[>4;0m" * bool(self._settings.other_keys)
        plain = _usual_modes() + b"\x1b[?2004h\x1b[r" + _LETTERS + _PALETTE * self._is_recoloured + keys
        return _UNSTICK + leave + b"\x1b[?1049h" + plain + b"\x1b[H\x1b[2J"

    def give_back(self) -> bytes:
        settings, undo = self._settings, b"\x1b[<u" * self._has_key_protocol + self._palette
        if not self._alternate:
            return undo + settings.layout() + b"\x1b[?1049l" + settings.letters()
        if self._drawn is None:
            return undo + self._entry + settings.layout() + settings.letters()
        return undo + self._entry + self._drawn + settings.other_keys

    def _keep(self, data: bytes) -> None:
        if self._drawn is not None:
            self._drawn += data
            if len(self._drawn) > _LONGEST_REPLAY:
                self._drawn = None

    def _follow(self, match: re.Match[bytes]) -> None:
        sequence, settings = match[0], self._settings
        if len(sequence) > _LONGEST_SETTING:
            return
        if match["final"] in (b"h", b"l"):
            private = b"?" * match["parameters"].startswith(b"?")
            for number in match["parameters"].removeprefix(b"?").split(b";"):
                self._set_mode(private, number.lstrip(b"0"), match["final"])
            return
        if _DRAWS.fullmatch(sequence):
            self._keep(sequence)
        if match["final"]:
            self._control(sequence, match["parameters"], match["final"])
        elif sequence in (b"\x0e", b"\x0f"):
            settings.shift = sequence
        elif sequence.startswith(b"\x1b("):
            settings.charset = sequence
        elif sequence == b"\x1bc":
            self._settings, self._alternate, self._drawn = _Settings(), b"", None
        elif _RECOLOURS.match(sequence):
            self._palette = _latest(self._palette + sequence)

    def _control(self, sequence: bytes, parameters: bytes, final: bytes) -> None:
        settings, is_plain = self._settings, not parameters.strip(b"0123456789;:")
        if final == b"m" and is_plain:
            resets = not parameters.partition(b";")[0].strip(b"0")
            settings.style = sequence if resets else _latest(settings.style + sequence)
        elif final == b"m" and parameters.startswith(b">4"):
            settings.other_keys = sequence
        elif final == b"r" and is_plain:
            settings.region = sequence
        elif final == b"u" and parameters.startswith((b">", b"=")):
            self._has_key_protocol = True

    def _set_mode(self, private: bytes, number: bytes, state: bytes) -> None:
        sequence, settings = b"\x1b[" + private + number + state, self._settings
        if private + number in _USUAL:
            settings.modes.pop(private + number, None)  # Of the mouse's modes, the last one counts.
            settings.modes[private + number] = state
            self._keep(sequence)
        elif private and number in _ALTERNATE and state == b"l":
            self._alternate, self._drawn = b"", None
        elif private and number in _ALTERNATE and not self._alternate:
            self._alternate, self._drawn = number, bytearray()
            self._entry = settings.layout() + b"\x1b[?1049l" + settings.letters() + sequence + b"\x1b[2J"


def _usual_modes() -> bytes:
    return b"".join(b"\x1b[" + mode + state for mode, state in _USUAL.items())


def _latest(sequences: bytes) -> bytes:
    if len(sequences) <= _LONGEST_SETTING:
        return sequences
    start = sequences.find(sequences[:2], -_LONGEST_SETTING // 2)
    return sequences[start:] if start > 0 else b""
