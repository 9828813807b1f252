"""Changes that a sandbox made to a copy-on-write workspace, held until someone applies them.

The workload writes to an overlay's upper layer, in a `store`. When it has ended, `scan` compares that layer
with the host, by a `baseline` from the start, and lists the `entries`. Each is checked against the host
again at the moment of `applying` it.
"""

from fumehood.sandbox.review.lifecycle import begin, end
from fumehood.sandbox.review.surface import Applied, Change, Review

__all__ = ["Applied", "Change", "Review", "begin", "end"]
