"""Lets `python -m` run the command line, which is how the dashboard starts a render."""

from nreal_observer.bridge.cli.main import main

if __name__ == "__main__":
    main()
