"""Thin bindings to the kernel, under the kernel's own names. Standard library only, and quick to import."""
