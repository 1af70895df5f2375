_base_ = "plain_dgcnn_scanobjectnn.py"

data_preprocessor = dict(augmentations=[dict(type="PointWOLF")])
