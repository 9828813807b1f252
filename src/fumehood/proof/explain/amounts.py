"""Each limit in words."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fumehood.policy import format_duration, format_size


class Amount(NamedTuple):
    name: str
    spell: Callable[[Any], str]
    of: str

    def words(self, value: float) -> str:
        return f"{self.spell(value)} {self.of}"


LIMITS = {
    "time": Amount("time", format_duration, "for one command"),
    "cpu_time": Amount("CPU time", format_duration, "of CPU time for one command"),
    "lifetime": Amount("lifetime", format_duration, "in all"),
    "cpus": Amount("CPUs", "{:g}".format, "CPU"),
    "memory": Amount("memory", format_size, "of memory"),
    "processes": Amount("processes", str, "processes"),
    "disk": Amount("disk", format_size, "of disk"),
    "file_size": Amount("file size", format_size, "in one file"),
    "output": Amount("output", format_size, "of output"),
}
