# PointNeXt's recipe for ScanObjectNN. The rate stays at its floor for the last fifth.
train_cfg = dict(type="SeededTrainLoop", max_epochs=250)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05),
    decay_vectors=False,
    clip_grad=dict(max_norm=10),
)
param_scheduler = [dict(type="CosineAnnealingLR", T_max=200, end=201, eta_min=1e-4)]
