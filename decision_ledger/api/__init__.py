"""The HTTP interface. Commands go to the engine; reads go straight to the projections."""
