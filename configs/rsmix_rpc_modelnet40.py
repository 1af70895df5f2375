_base_ = "plain_rpc_modelnet40.py"

data_preprocessor = dict(augmentations=[dict(type="RSMix")])
