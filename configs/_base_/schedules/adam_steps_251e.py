# The original PointNet++ recipe: a step every 200,000 clouds, at batch 16.
train_cfg = dict(type="SeededTrainLoop", max_epochs=251)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor", optimizer=dict(type="Adam", lr=1e-3)
)
param_scheduler = [
    dict(type="FlooredStepLR", by_epoch=False, step_size=12500, gamma=0.7, floor=1e-5)
]
custom_hooks = [dict(type="NormMomentumHook", step_size=12500)]
