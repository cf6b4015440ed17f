"""The dm_env, PettingZoo and Gymnasium APIs for a substrate or a scenario."""
