"""The results that flows return, and their plots."""
