# Needs the [spconv] extra.
model = dict(type="Classifier", backbone=dict(type="SparseResNet", voxel_size=0.06), head=dict())
