"""Partners with different preferences, which a run trains before its learner."""
