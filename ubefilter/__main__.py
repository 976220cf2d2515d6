"""Lets `python -m ubefilter` stand in for the `ubefilter` command."""

from ubefilter.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
