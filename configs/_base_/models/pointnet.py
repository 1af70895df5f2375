# As in OpenPoints, which the ScanObjectNN results use.
model = dict(
    type="Classifier",
    backbone=dict(type="PointNet", early=(64, 64), late=(64, 128, 1024), orthogonality=0),
    head=dict(),
)
