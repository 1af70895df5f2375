_base_ = "plain_pointnet_modelnet40.py"

data_preprocessor = dict(
    augmentations=[dict(type="RSMix", neighborhood="ball", theta=1, max_points=512)]
)
