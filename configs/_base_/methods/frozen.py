# AdaptPoint with neither of its losses: the imitator stays as it was initialised.
_base_ = "adaptpoint.py"

method = dict(feedback_weight=0, adversarial=False)
