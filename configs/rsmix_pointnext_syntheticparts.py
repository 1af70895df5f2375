_base_ = "plain_pointnext_syntheticparts.py"

data_preprocessor = dict(augmentations=[dict(type="RSMix")])
