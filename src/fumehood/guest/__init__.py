"""What runs inside a sandbox: a supervisor that serves commands and files, and an interpreter for cells.

No promise rests on this code. The caller treats all that it sends as hostile, and keeps its own deadlines.
"""
