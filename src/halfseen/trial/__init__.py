"""A trial or campaign: arms, outcomes, assignment probabilities, and checks of its design."""
