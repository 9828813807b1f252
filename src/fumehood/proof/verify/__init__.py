"""Try to break each promise in real sandboxes, under one policy, on this machine.

A *trial* tests one promise and yields *probes*. A probe is an attempt in a sandbox, beside a control that
shows the attempt to work where nothing confines it. Every attempt is aimed at a canary of our own, and is
bounded and harmless if the sandbox fails.
"""
