class Failure(Exception):
    """An expected failure. Its message is one line that a person can act on, and holds no private text."""
