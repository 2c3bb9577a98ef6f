"""The worklist, a case's window, and the list of labels."""
