# Our recommended recipe for segmenters. The backbone sees a clean sample, and the decoder labels
# every point, outliers included.
_base_ = "../schedules/muon.py"

model = dict(
    type="PartSegmenter",
    sampling=[dict(type="CleanSample", count=512, smoothing=0.05, normalize=False)],
    sample_radius=0.6,  # so few points need wider balls
    loss_points=384,
    head=dict(
        _delete_=True,
        type="PartHead",
        decoder=dict(type="OffsetDecoder"),
        widths=[],
        dropout=[],
        loss=dict(overlap_weight=2),
    ),
)
data_preprocessor = dict(
    augmentations=[
        dict(
            type="OnSomeClouds",
            probability=0.5,
            transforms=[dict(type="PointWOLF", max_degrees=25, max_scale=1.4)],
        ),
        dict(type="RandomSubset", patch=0.2, smallest_patch=0.5, sparse=0.15, fewest=256),
    ],
    test_transforms=[dict(type="Denoise")],
)
