"""The native back end: namespaces, Landlock, seccomp and cgroups, behind a fork server."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self, TypeVar

from fumehood.backends.native.diagnosis import explain
from fumehood.backends.native.instance import NativeInstance
from fumehood.backends.native.keeping import keeping
from fumehood.backends.native.layout import Impossible
from fumehood.backends.native.orders import orders
from fumehood.backends.native.spares import Spares
from fumehood.backends.native.template import SetUpFailed, Template
from fumehood.backends.plan import Plan
from fumehood.errors import PolicyError, Unsupported
from fumehood.promises import Keeping
from fumehood.template.messages import MAX_DESCRIPTORS

T = TypeVar("T")
_Key = tuple[tuple[str, ...], tuple[str, ...]]
_MOST_GRANTS = MAX_DESCRIPTORS - 10


class Native:
    """Pass one as `backend=` to choose how many ready sandboxes wait for each recently used policy."""

    name = "native"

    def __init__(self, *, spares: int = 2) -> None:
        if not isinstance(spares, int) or spares < 0:
            raise ValueError(f"spares must be a whole number from 0 up, not {spares!r}")
        self._spare_count = spares
        self._reset()

    def _reset(self) -> None:
        self._owner = os.getpid()
        self._templates = _Templates()
        self._spares = Spares(self._spare_count, self._templates.make_spare)
        weakref.finalize(self, self._spares.clear).atexit = False

    @classmethod
    def _around(cls, template: Template) -> Self:
        """For one sandbox, from a template that was given a head start."""
        native = cls(spares=0)
        native._templates.running[template.key] = template
        return native

    def keeps(self, plan: Plan) -> dict[str, Keeping]:
        if self._owner != os.getpid():
            self._reset()  # We are in a fork of the caller, and its templates are not ours.
        return self._templates.use(plan, lambda t: keeping(plan, t.place, t.ready()["landlock"]))

    def start(self, plan: Plan) -> NativeInstance:
        # A spare holds the host's folders as they were when it was made, so a plan with any gets none.
        spared = self._spare_count and not plan.grants and not plan.hidden
        instance = (spared and self._spares.take(plan)) or self._templates.make(plan)
        instance.begin()
        if spared:
            instance.after_close = self._spares.refill_soon
            if not self._spares.has(plan):  # Otherwise it can wait, and stay out of this sandbox's way.
                self._spares.refill_soon()
        return instance

    def close(self) -> None:
        """End the spares, and each template once its open sandboxes have closed. Later use starts afresh."""
        self._spares.clear()
        self._templates.running.clear()


class _Templates:
    """One for each set of preloaded modules and of toolchains."""

    def __init__(self) -> None:
        self.running: dict[_Key, Template] = {}
        self._lock = threading.Lock()

    def make(self, plan: Plan, *, warm: bool = False) -> NativeInstance:
        def fork(template: Template) -> NativeInstance:
            told, grants = orders(template, plan)
            if len(grants) > _MOST_GRANTS:
                raise PolicyError(
                    f"{len(grants)} separate grants are more than {_MOST_GRANTS}; grant their parents"
                )
            return NativeInstance(template, plan, told | {"spare": warm}, grants)

        return self.use(plan, fork)

    def make_spare(self, plan: Plan) -> NativeInstance:
        return self.make(plan, warm=True)

    def use(self, plan: Plan, work: Callable[[Template], T]) -> T:
        key = plan.preload, plan.toolchains
        try:
            try:
                return work(template := self._ready(key))
            except ConnectionError:
                self._drop(template)  # It was killed. Its sandboxes live on, and so do we.
                return work(self._ready(key))
        except SetUpFailed as failure:
            raise explain(failure.args[0]) from None
        except Impossible as reason:
            raise PolicyError(str(reason)) from None
        except OSError as error:
            report: dict[str, Any] = {"failed": "sandbox", "errno": error.errno, "cause": str(error)}
            raise explain(report) from None

    def _ready(self, key: _Key) -> Template:
        with self._lock:
            if not (template := self.running.get(key)):
                if (machine := os.uname().machine) not in ("x86_64", "aarch64"):
                    raise Unsupported(f"the native back end runs on x86-64 and arm64, not on {machine}")
                template = self.running[key] = Template(*key)
        try:
            template.ready()
        except SetUpFailed:
            self._drop(template)
            raise
        return template

    def _drop(self, template: Template) -> None:
        with self._lock:
            if self.running.get(template.key) is template:
                del self.running[template.key]
