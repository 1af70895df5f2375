# mmdet3d's PointNet++, trained by AdaptPoint. mmcv's sampling and grouping need a GPU.
_base_ = "../../configs/adaptpoint_pointnext_synthetic.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="MMDet3DBackbone",
        name="PointNet2SASSG",
        options=dict(
            in_channels=3,
            num_points=(64, 32),
            radius=(0.2, 0.4),
            num_samples=(32, 32),
            sa_channels=((64, 64, 128), (128, 128, 256)),
            fp_channels=(),
        ),
        out_channels=256,
        min_points=64,
    )
)
