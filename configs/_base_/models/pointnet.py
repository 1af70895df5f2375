# As in ModelNet-C.
model = dict(
    type="Classifier",
    backbone=dict(type="PointNet"),
    head=dict(bias=True, dropout=(0, 0.3), dropout_before_norm=True),
)
