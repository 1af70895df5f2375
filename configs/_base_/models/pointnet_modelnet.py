# As in ModelNet-C.
_base_ = "../schedules/adam_plateau_1000e.py"

model = dict(
    type="Classifier",
    backbone=dict(type="PointNet"),
    head=dict(bias=True, dropout=(0, 0.3), dropout_before_norm=True),
)
