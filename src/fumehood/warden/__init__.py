"""The processes that make sandboxes where there are no namespaces. Standard library only.

    fork server      started by the caller, by exec: a warm interpreter, which confines nothing
     └ warden        one for each sandbox, outside it. Answers the calls that seccomp refers, and cleans up
        └ sandbox    confines itself with Landlock and seccomp, then runs the guest

The warden is trusted and reads hostile memory, so it follows one rule. What it has read from memory it uses
itself, and never hands back to the kernel to read again, since another thread could change it meanwhile. It
lets a call go on only where the verdict rests on the call's numbers, or where Landlock will judge it next.

The caller's side of all this is `fumehood.backends.landlock`.
"""
