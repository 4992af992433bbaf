"""`python -m densor` is the `densor` command."""

from densor.cli.main import main

if __name__ == "__main__":
    main()
