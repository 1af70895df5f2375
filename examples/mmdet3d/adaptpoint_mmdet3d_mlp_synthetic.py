# One of mmdet3d's modules, trained by AdaptPoint. This one needs none of mmcv's CUDA-only ops.
_base_ = "../../configs/adaptpoint_pointnext_synthetic.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="MMDet3DBackbone",
        name="MLP",
        options=dict(in_channel=3, conv_channels=(64, 128, 256)),
        channels_first=True,
        out_channels=256,
    )
)
