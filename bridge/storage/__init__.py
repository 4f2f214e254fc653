"""The files that the program keeps between runs: lenses, delays, nudges, headsets, pairing keys and the log."""
