"""Evidence for one policy on this host: `verify` tries each promise, and `explain` gives the blast radius."""
