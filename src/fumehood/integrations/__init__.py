"""Thin adapters for other projects' agents. Each needs its own extra, and has no rules of its own."""
