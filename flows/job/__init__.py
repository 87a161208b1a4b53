"""One call of a flow, from opening its input to the commit."""
