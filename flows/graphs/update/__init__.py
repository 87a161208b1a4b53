"""Changing a Graph store in place: a delta for each batch, and compaction."""
