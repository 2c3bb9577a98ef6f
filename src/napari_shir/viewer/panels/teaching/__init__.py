"""Teaching: the archive as pictures, and a blinded reader's score sheet."""
