# Our recommended recipe. The backbone, the data and the number of epochs stay as they are.
model = dict(type="Classifier", mean_pooling=True, head=dict(dropout=0.3, smoothing=0.4))
data_preprocessor = dict(
    augmentations=[dict(type="PointWOLF", max_scale=2), dict(type="RSMix")],
    resampling=[],
    front_end=[
        dict(type="CleanSample", count=256, smoothing=0.05),
        # So few points need wider balls. Shrinking the cloud widens those of any backbone.
        dict(type="ScalePoints", factor=0.6),
    ],
)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="adaptpoint.MuonAdamW", lr=2e-3, weight_decay=0.05),
    decay_vectors=False,
    clip_grad=dict(max_norm=1),
)
param_scheduler = [dict(type="CosineAnnealingLR", eta_min=1e-6)]
