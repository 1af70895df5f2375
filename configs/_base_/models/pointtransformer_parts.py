# Yang You's version, as in PointCloud-C.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointTransformer"),
    head=dict(
        type="PartHead",
        decoder=dict(type="PointTransformerDecoder"),
        category=dict(type="OneHotCategory"),
        widths=(),
        dropout=(),
    ),
)
