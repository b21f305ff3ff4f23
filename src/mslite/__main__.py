"""`python -m mslite` is the `mslite` command."""

from mslite.cli import main

main()
