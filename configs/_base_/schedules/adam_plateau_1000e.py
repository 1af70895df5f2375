# SimpleView's recipe, which ModelNet-C uses for PointNet and PointNet++.
train_cfg = dict(type="SeededTrainLoop", max_epochs=1000)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor", optimizer=dict(type="Adam", lr=1e-3)
)
param_scheduler = [dict(type="TrainingPlateauLR", factor=0.5, patience=10, min_value=1e-5)]
