"""What users pass in, as something that the workers can read."""
