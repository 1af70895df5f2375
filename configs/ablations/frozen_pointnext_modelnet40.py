# AdaptPoint with neither of its losses: the imitator stays as it was initialised.
_base_ = "../adaptpoint_pointnext_modelnet40.py"

model = dict(feedback_weight=0, adversarial=False)
