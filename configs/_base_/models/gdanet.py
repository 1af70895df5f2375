# As in its authors' code.
model = dict(
    type="Classifier",
    backbone=dict(type="GDANet"),
    head=dict(bias=True, dropout=0.4),
    init="xavier_normal",
)
