"""From an edge list to a Graph store, and from its in-edges to its out-edges."""
