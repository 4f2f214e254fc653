"""The command line. A command imports heavy libraries only when it runs, as each child process imports this too."""
