"""The players that fill seats (runs, bots, policies, random), and the episode driver."""
