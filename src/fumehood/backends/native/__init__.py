"""The native back end, as the caller's process sees it. `fumehood.template` is the other side.

`backend` hands out `instance`s, fresh or from `spares`, forked from a `template`. `layout` decides what the
root holds, `orders` puts the plan in the kernel's terms, and `keeping` says what this host allows. The
command line starts a template before all else, so what `template` imports stays light.
"""
