"""The relay process, which turns the headsets' messages into the feed and the bus."""
