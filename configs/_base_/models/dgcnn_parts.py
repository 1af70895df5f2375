# As in An Tao's PyTorch port.
model = dict(
    type="PartSegmenter",
    backbone=dict(
        type="DGCNN",
        stages=((64, 64), (64, 64), (64,)),
        neighbors=40,
        t_net=True,
        mean_pooling=False,
    ),
    head=dict(type="PointwisePartHead", slope=0.2, smoothing=0.2),
)
