"""A stable sort: runs on each device, then one merge cut by rank."""
