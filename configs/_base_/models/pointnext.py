model = dict(type="Classifier", backbone=dict(type="PointNeXt", width=32), head=dict())
