_base_ = "pointnext.py"

model = dict(backbone=dict(width=64))
