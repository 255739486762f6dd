"""Plants faults in shipped files, and counts how many `check` places in the right layer."""
