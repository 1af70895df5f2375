model = dict(type="Classifier", backbone=dict(type="PointLite"), head=dict())
