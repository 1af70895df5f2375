# A config merges `recipe` into a plain one, whose backbone, data and number of epochs stay.
front_end = [
    dict(type="EvenSample", count=256, outlier_ratio=2.5, smoothing=0.05),
    # So few points need wider balls. Shrinking the cloud widens those of any backbone.
    dict(type="ScalePoints", factor=0.6),
]
recipe = dict(
    data_preprocessor=dict(
        augmentations=[dict(type="PointWOLF", max_scale=2), dict(type="RSMix")],
        resampling=front_end,
        test_transforms=front_end,
    ),
    model=dict(mean_pooling=True, head=dict(dropout=0.3, smoothing=0.4)),
    optim_wrapper=dict(
        optimizer=dict(_delete_=True, type="adaptpoint.MuonAdamW", lr=2e-3, weight_decay=0.05),
        decay_vectors=False,
        clip_grad=dict(max_norm=1),
    ),
    param_scheduler=[dict(type="CosineAnnealingLR", eta_min=1e-6)],
)
del front_end
