# Point-MAE's segmentation recipe, with one optimiser step to a batch.
train_cfg = dict(type="SeededTrainLoop", max_epochs=300)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.05),
    decay_vectors=False,
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.005, end=10, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=10, eta_min=1e-6),
]
