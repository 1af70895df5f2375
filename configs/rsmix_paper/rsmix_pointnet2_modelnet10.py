_base_ = "plain_pointnet2_modelnet10.py"

data_preprocessor = dict(
    augmentations=[dict(type="RSMix", neighborhood="ball", theta=1, max_points=512)]
)
