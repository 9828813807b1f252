"""What a new sandbox is told: its plan, put in the kernel's terms for `fumehood.template.confine`."""

import os
from typing import Any

from fumehood.backends.local.limits import fallbacks, scratch_size
from fumehood.backends.native import layout
from fumehood.backends.native.template import Template
from fumehood.backends.plan import HOME, Plan
from fumehood.linux import access


def orders(template: Template, plan: Plan) -> tuple[dict[str, Any], dict[str, bool]]:
    """The orders, and the host paths to borrow for them."""
    limits = plan.limits
    size = scratch_size(limits)[0]
    options = f"size={size},nr_inodes={max(size // 4096, 1024)}" if size else ""
    steps, grants, new_root = layout.for_sandbox(template.system, plan, options)
    shared = any(grants.values())
    rlimits, filters, cpus = fallbacks(
        limits, template.place, shared, shared and template.host_id is not None
    )
    return {
        "workspace": plan.workspace,
        "environment": dict(plan.environment),
        "home": (HOME, plan.home),
        "ids": template.system.ids,
        "networked": plan.networked,
        "layout": steps,
        "new_root": new_root,
        "grants": list(grants),
        "access": _access(template, plan, grants),
        "rlimits": rlimits,
        "filters": filters,
        "cpus": cpus,
    }, grants


def _access(template: Template, plan: Plan, grants: dict[str, bool]) -> list[tuple[str, int]]:
    """Landlock's rules. Should a mount ever show more than was granted, it still could not be opened."""
    scratch = access.ALL if plan.exec_tmp else access.ALL & ~access.EXECUTE
    hidden = tuple(path + "/" for path in plan.hidden)
    return [
        ("/", access.READ_DIR),
        ("/etc/", access.READ_FILE),
        ("/dev/", access.READ_AND_WRITE_FILES),
        ("/proc/", access.READ_AND_WRITE_FILES),
        *((place + "/", scratch) for place in layout.SCRATCH),
        *((path, access.READ) for path in template.programs if not (path + "/").startswith(hidden)),
        *(
            (path + "/" * os.path.isdir(path), access.ALL if writable else access.READ)
            for path, writable in grants.items()
        ),
    ]
