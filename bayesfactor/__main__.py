"""``python -m bayesfactor`` is the ``bayesfactor`` command."""

from bayesfactor.cli.app import main

if __name__ == "__main__":
    main()
