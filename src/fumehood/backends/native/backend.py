"""The native back end: namespaces, Landlock, seccomp and cgroups, behind a fork server."""

import os
import weakref
from functools import partial
from typing import Self

from fumehood.backends.local.pool import Pool
from fumehood.backends.native.instance import NativeInstance
from fumehood.backends.native.keeping import keeping
from fumehood.backends.native.orders import orders
from fumehood.backends.native.spares import Spares
from fumehood.backends.native.template import Template
from fumehood.backends.plan import Plan
from fumehood.errors import PolicyError
from fumehood.promises import Keeping
from fumehood.template.messages import MAX_DESCRIPTORS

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
        self._templates = Pool(Template)
        self._spares = Spares(self._spare_count, partial(_make, self._templates, warm=True))
        weakref.finalize(self, self._spares.clear).atexit = False

    @classmethod
    def _around(cls, template: Template) -> Self:
        """For one sandbox, from a template that was given a head start."""
        native = cls(spares=0)
        native._templates.running[template.key] = template
        return native

    def keeps(self, plan: Plan) -> dict[str, Keeping]:
        if self._templates.owner != os.getpid():
            self._reset()  # We are in a fork of the caller, and its templates are not ours.
        return self._templates.use(plan, lambda t: keeping(plan, t.place, t.ready()["landlock"]))

    def start(self, plan: Plan) -> NativeInstance:
        # A spare holds the host's folders as they were when it was made, so a plan with any gets none.
        spared = self._spare_count and not plan.grants and not plan.hidden and not plan.networked
        instance = (spared and self._spares.take(plan)) or _make(self._templates, plan)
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


def _make(templates: Pool[Template], plan: Plan, *, warm: bool = False) -> NativeInstance:
    def fork(template: Template) -> NativeInstance:
        told, grants = orders(template, plan)
        if len(grants) > _MOST_GRANTS:
            raise PolicyError(
                f"{len(grants)} separate grants are more than {_MOST_GRANTS}; grant their parents"
            )
        return NativeInstance(template, plan, told | {"spare": warm}, grants)

    return templates.use(plan, fork)
