"""Finding the places on the archive's slides that look like a region."""
