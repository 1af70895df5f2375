_base_ = "plain_pointnext_modelnet10.py"

data_preprocessor = dict(augmentations=[dict(type="PointCutMix", mode="K")])
