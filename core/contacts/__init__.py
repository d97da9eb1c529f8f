"""What both routes to a contact probability share: alignments, structures and the prior."""
