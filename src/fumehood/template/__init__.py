"""The processes that make native sandboxes. Standard library only; the caller's process runs none of it.

    launcher            started by the caller, by exec. Sees the host, lends granted folders, cleans up
     └ keeper           PID 1 of the outer namespaces. When it dies, the kernel kills all below
        └ fork server   a warm interpreter, executed from a read-only root, with one thread
           └ sandbox    PID 1 of its own namespaces: confines itself, then runs the guest

The caller's side of all this is `fumehood.backends.native`.
"""
