class NotVerified(Exception):
    """Evidence does not prove what it claims. The message names the first thing that is wrong."""
