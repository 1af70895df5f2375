_base_ = ["pointbert_parts.py", "../schedules/adamw_warm_300e.py"]

optim_wrapper = dict(optimizer=dict(lr=5e-4), clip_grad=None)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.002, end=10, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=10, eta_min=1e-6),
]
custom_hooks = [dict(type="NormMomentumHook", step_size=20, by_epoch=True, start=0.1, floor=0.01)]
data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomScale", low=2 / 3, high=3 / 2),
        dict(type="RandomShift", limit=0.2),
        dict(type="ShufflePoints"),
        dict(type="RandomScale", low=0.8, high=1.25, isotropic=True),
        dict(type="RandomShift", limit=0.1),
    ]
)
