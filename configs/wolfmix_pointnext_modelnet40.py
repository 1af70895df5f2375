_base_ = "plain_pointnext_modelnet40.py"

data_preprocessor = dict(augmentations=[dict(type="PointWOLF"), dict(type="RSMix")])
