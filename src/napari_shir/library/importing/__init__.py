"""Case import: read a table or a folder, open its slides, plan the changes, and save them."""
