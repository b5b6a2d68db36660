"""AdaBoost over any learner."""
