"""Commands: load, let the domain decide, save. Models are asked here, and never inside a transaction."""
