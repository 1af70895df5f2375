_base_ = "../adaptpoint_pointnext_scanobjectnn.py"

method = dict(feedback_weight=0.5)
