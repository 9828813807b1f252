"""CPython under wasmtime. `image` builds what is `inside` once, and a `runner` starts it for each sandbox."""
