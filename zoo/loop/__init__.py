"""The loops behind fit, evaluate and predict, with their metrics and callbacks."""
