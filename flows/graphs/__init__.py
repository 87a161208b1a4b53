"""Graph algorithms, a file for each, on one engine that streams packed partitions."""
