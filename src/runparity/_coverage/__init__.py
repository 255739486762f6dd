"""The known defects that a model could meet, and the cases that exercise its operators."""
