"""The rules. Nothing here does I/O, reads a clock or draws a random number: those arrive with the command."""
