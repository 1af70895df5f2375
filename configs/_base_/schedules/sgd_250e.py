# DGCNN's recipe. GDANet and DGCNN's segmenter change only its length.
train_cfg = dict(type="SeededTrainLoop", max_epochs=250)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=1e-4),
)
param_scheduler = [dict(type="CosineAnnealingLR", eta_min=1e-3)]
