"""One module for each part of the console. Its template has the same name."""
