_base_ = "plain_rpc_scanobjectnn.py"

data_preprocessor = dict(augmentations=[dict(type="PointWOLF")])
