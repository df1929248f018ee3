"""The command line: one thin file for each command, which reads, calls and prints."""
