# As in its authors' code.
model = dict(
    type="PartSegmenter",
    backbone=dict(type="PointMAE"),
    head=dict(
        type="PointwisePartHead",
        upsampling=(1536, 1024),
        widths=(512, 256),
        dropout=(0.5, 0),
        bias=True,
    ),
)
