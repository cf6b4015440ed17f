"""The scripted teachers, with a file for each family of substrates."""
