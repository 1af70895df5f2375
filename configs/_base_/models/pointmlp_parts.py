# As in PointCloud-C: without normals, and with a ReLU in the head.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointMLP"),
    head=dict(
        type="PartHead",
        decoder=dict(type="PointMLPDecoder"),
        category=dict(widths=(64, 64), slope=0, bias=True),
        widths=(128,),
        dropout=(0.5,),
        bias=True,
    ),
    init="xavier_normal",
)
