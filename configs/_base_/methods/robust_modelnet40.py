# The recipe of the shipped `modelnet40` weights. It trains on neither benchmark's corruptions.
_base_ = "../schedules/muon.py"

model = dict(head=dict(smoothing=0.3))
data_preprocessor = dict(
    train_transforms=[dict(type="RandomMirror"), dict(type="ShufflePoints")],
    augmentations=[
        dict(
            type="OnSomeClouds",
            probability=0.75,
            transforms=[dict(type="PointWOLF", max_degrees=35, max_scale=1.4)],
        ),
        dict(
            type="OnSomeClouds",
            probability=0.75,
            transforms=[dict(type="RandomScale", low=1 / 1.85, high=1.85)],
        ),
        dict(type="NormalizePoints"),
        dict(type="RSMix"),
        dict(type="RandomSubset", patch=0.25, smallest_patch=0.3, sparse=0.15),
    ],
    test_transforms=[dict(type="Denoise")],
    front_end=[
        dict(type="CleanSample", count=384, smoothing=0.055, remove_floor=True),
        # So few points need wider balls. Shrinking the cloud widens those of any backbone.
        dict(type="ScalePoints", factor=0.6),
    ],
)

train_dataloader = dict(batch_size=64)
auto_scale_lr = dict(base_batch_size=64)
train_cfg = dict(max_epochs=80)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=2, convert_to_iter_based=True),
    dict(type="LinearLR", start_factor=1, end_factor=0, convert_to_iter_based=True),
]
