# The discriminator that the paper describes; its released code has the default one.
_base_ = "../adaptpoint_pointnext_scanobjectnn.py"

method = dict(discriminator=dict(backbone=dict(type="PointNet2")))
