"""What users hold, and what runs store."""
