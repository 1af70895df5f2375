_base_ = "../adaptpoint_pointnext_scanobjectnn.py"

method = dict(imitator=dict(mask=False))
