_base_ = "plain_pointnet2_scanobjectnn.py"

data_preprocessor = dict(augmentations=[dict(type="PointWOLF")])
