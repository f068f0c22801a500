"""From predicted effects to decisions: whom to treat, and what that is worth."""

from halfseen.policy.targeting import ProfitCurve, Targeting, target
from halfseen.policy.valuation import PolicyValue, policy_value

__all__ = ["PolicyValue", "ProfitCurve", "Targeting", "policy_value", "target"]
