# The segmentation recipe of Xu Yan's PointNet and PointNet++, and of Point Transformer.
train_cfg = dict(type="SeededTrainLoop", max_epochs=251)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="Adam", lr=1e-3, weight_decay=1e-4),
)
param_scheduler = [dict(type="FlooredStepLR", step_size=20, gamma=0.5, floor=1e-5)]
custom_hooks = [dict(type="NormMomentumHook", step_size=20, by_epoch=True, start=0.1, floor=0.01)]
