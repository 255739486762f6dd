"""From options and configuration to rows, runners and settings."""
