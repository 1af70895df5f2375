# One linear head names the class from each point and from their mean.
model = dict(
    type="PointwiseClassifier",
    backbone=dict(type="PointLite", points=(160, 40)),
    head=dict(widths=[]),
    second_pass=True,
)
# The second pass sees the mirror image.
data_preprocessor = dict(
    train_transforms=[
        dict(type="RandomMirror"),
        dict(type="RandomScale", low=2 / 3, high=3 / 2),
        dict(type="RandomShift", limit=0.2),
        dict(type="ShufflePoints"),
    ],
)
