_base_ = "plain_pointnext_shapenetpart.py"

data_preprocessor = dict(augmentations=[dict(type="RSMix")])
