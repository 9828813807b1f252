"""The native back end, as the caller's process sees it. `fumehood.template` is the other side.

`backend` hands out `instance`s, fresh or from `spares`, forked from a `template`. `system` and `layout`
decide what the root holds; `cgroups` and `watch` hold the limits; `keeping` and `diagnosis` say what this
host allows. The command line starts a template before all else, so what `template` imports stays light.
"""
