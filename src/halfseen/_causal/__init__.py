"""Studies, their nuisance models, and the scores from which every estimate is solved."""
