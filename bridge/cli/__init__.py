"""The command line. Commands import heavy libraries when they run, as every child process imports this too."""
