"""The engine: vertex vectors and partitions in their tiers, and passes over the edges."""
