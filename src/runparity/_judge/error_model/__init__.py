"""How far an honest runtime may be from the exact answer, operator by operator."""
