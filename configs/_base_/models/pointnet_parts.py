# As in Xu Yan's PyTorch port.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointNet", early=(64, 128, 128), late=(512, 2048), every_layer=True),
    head=dict(type="PartHead", category=dict(type="OneHotCategory"), dropout=(0, 0, 0), bias=True),
)
