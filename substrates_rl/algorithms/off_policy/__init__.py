"""DQN, SAC and TD3, which learn from a replay buffer."""
