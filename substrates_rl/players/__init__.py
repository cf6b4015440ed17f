"""Who fills a seat (a run, a bot, a Policy, random), and the episode driver."""
