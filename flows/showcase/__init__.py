"""`demo`, which runs and checks the three main flows."""
