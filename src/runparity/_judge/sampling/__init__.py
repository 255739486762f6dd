"""What a model makes of the errors that the rules allow each of its operators."""
