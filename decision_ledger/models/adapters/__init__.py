"""One module for each kind of model, and what the hosted ones share."""
