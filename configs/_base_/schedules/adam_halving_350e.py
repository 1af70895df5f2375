# The segmentation recipe of GDANet, PointMLP and PAConv.
train_cfg = dict(type="SeededTrainLoop", max_epochs=350)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor", optimizer=dict(type="Adam", lr=3e-3)
)
param_scheduler = [dict(type="FlooredStepLR", step_size=40, gamma=0.5, floor=9e-6)]
