"""What a learner imitates early in training: the interface of a teacher, and its scripts."""
