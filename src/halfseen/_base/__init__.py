"""What everything rests on: the estimator, the model file, checks and safe outputs."""
