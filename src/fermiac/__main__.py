"""`python -m fermiac`."""

from fermiac.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
