# Multi-scale, as in ModelNet-C.
_base_ = "../schedules/adam_plateau_1000e.py"

model = dict(
    type="Classifier",
    backbone=dict(type="PointNet2", grouping="msg", centers=(512, 128), absolute_xyz=False),
    head=dict(),
    init="kaiming_backbone",
)
