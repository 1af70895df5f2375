# The recipe of PCT and RPC.
train_cfg = dict(type="SeededTrainLoop", max_epochs=250)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=5e-4),
)
param_scheduler = [dict(type="CosineAnnealingLR", eta_min=1e-4)]
