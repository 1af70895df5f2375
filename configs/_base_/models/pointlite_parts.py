model = dict(
    type="PartSegmenter",
    backbone=dict(
        type="PointLite",
        points=(256, 64, 16),
        widths=(64, 112, 176),
        depths=(1, 2, 2),
        out_channels=192,
    ),
    head=dict(type="PartHead", decoder=dict(type="OffsetDecoder"), widths=[], dropout=[]),
)
