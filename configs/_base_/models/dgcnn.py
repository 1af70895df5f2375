# As in OpenPoints, which the ScanObjectNN results use.
model = dict(type="Classifier", backbone=dict(type="DGCNN", neighbors=20), head=dict())
