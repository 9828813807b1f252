"""The landlock back end, for hosts that refuse user namespaces: Landlock and seccomp, and nothing to mount.

`rules` turns a plan into Landlock's grants and an identity, `keeping` says which promises that leaves,
`tools` keeps everyday tools working, and `backend` starts the processes of `fumehood.warden`.
"""
