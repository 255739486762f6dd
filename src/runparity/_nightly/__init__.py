"""A run that is held against the last one, with a history and a site."""
