"""A guest that is not one: it speaks `fumehood.wire` on behalf of an engine that does the work another way.

`guest` is the stand-in, and `job` is what an engine is given. `remarks` is all that the caller has to know.
"""
