"""What an operation may use: options, plans, reports and the journal."""
