# Multi-scale, as in Xu Yan's PyTorch port.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointNet2", grouping="msg_parts", centers=(512, 128), bias=True),
    head=dict(
        type="PartHead",
        decoder=dict(type="PointNet2Decoder"),
        category=dict(type="OneHotCategory"),
        widths=(128,),
        dropout=(0.5,),
        bias=True,
    ),
)
