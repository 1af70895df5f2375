model = dict(type="Classifier", backbone=dict(type="DeepSets", width=256), head=dict())
