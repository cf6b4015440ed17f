"""Terms that turn the game's reward into the training reward. Scores never use them."""
