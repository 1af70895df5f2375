_base_ = "../adaptpoint_pointnext_scanobjectnn.py"

model = dict(imitator=dict(anchors=2))
