"""The dm_env, PettingZoo and Gymnasium faces of a substrate or a scenario."""
