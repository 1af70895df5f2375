# As in its authors' code, without normals.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="GDANet", attended=512, mean_pooling=False),
    head=dict(type="PartHead", category=dict(slope=0, bias=True), dropout=(0.4, 0.4, 0), bias=True),
    init="xavier_normal",
)
