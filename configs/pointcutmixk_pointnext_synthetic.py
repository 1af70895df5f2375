_base_ = "plain_pointnext_synthetic.py"

data_preprocessor = dict(augmentations=[dict(type="PointCutMix", mode="K")])
