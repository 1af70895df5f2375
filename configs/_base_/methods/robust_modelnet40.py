# The recipe of the shipped `modelnet40` weights. It trains on neither benchmark's corruptions.
_base_ = ["learned.py", "../schedules/muon.py"]

# The other augmentations make clouds harder too, so the imitator aims higher than it does alone.
method = dict(target=0.43, imitator=dict(odds=dict(stretch=0.5, bend=0.5, mask=0.75)))
model = dict(head=dict(smoothing=0.3))
data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomMirror"),
        dict(
            type="OnSomeClouds",
            probability=0.75,
            transforms=[dict(type="RandomScale", low=1 / 1.85, high=1.85)],
        ),
        dict(type="ShufflePoints"),
    ],
    # For clutter, partial views and sparse scans, none of which the imitator makes.
    augmentations=[
        dict(type="RSMix", probability=0.4),
        dict(type="RandomSubset", patch=0.2, smallest_patch=0.3, sparse=0.12),
    ],
    test_transforms=[dict(type="Denoise")],
    front_end=[
        dict(type="CleanSample", count=512, smoothing=0.045, remove_floor=True),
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
