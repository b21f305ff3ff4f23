"""Makes the self-check that lite/core/checks/self_check.c runs. See docs/format.md."""
