"""May this action happen?

Decisions do no I/O. `actions` judges what a sandbox is asked to do, with `commands` for shell lines, and
`verdicts` judges a tool call, with `signature`, `scopes`, `meter` and `flow`. `orders` holds what an operator
has said since the policy was written: stops and `grants`.

`calls` is the path of a tool call, and `asking` that of a question to a person. Both are written once, as
`steps`, for blocking and asyncio callers. `gate` and `session` are what a program holds.

Where each call is decided by a new process, a `ledger` on disk holds what `lasting` sessions must remember.

A sandbox whose policy has no use for the rest loads only `actions` and `orders`.
"""
