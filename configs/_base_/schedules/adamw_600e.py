# PointNeXt's recipe for ModelNet40.
train_cfg = dict(type="SeededTrainLoop", max_epochs=600)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05),
    decay_vectors=False,
    clip_grad=dict(max_norm=1),
)
param_scheduler = [dict(type="CosineAnnealingLR", eta_min=1e-6)]
