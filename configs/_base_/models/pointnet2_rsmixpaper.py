# Single-scale, as in the original code and the RSMix paper.
model = dict(
    type="Classifier",
    backbone=dict(
        type="PointNet2", grouping="ssg", centers=(512, 128), absolute_xyz=False, bias=True
    ),
    head=dict(bias=True, smoothing=0),
    init="xavier_uniform",
    norm_eps=1e-3,
)
