# Single-scale, as in OpenPoints, which the ScanObjectNN results use.
model = dict(type="Classifier", backbone=dict(type="PointNet2", grouping="ssg"), head=dict())
