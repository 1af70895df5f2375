_base_ = "../adaptpoint_pointnext_scanobjectnn.py"

model = dict(feedback_weight=0)
