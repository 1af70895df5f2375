_base_ = "plain_pointnext_scanobjectnn.py"

data_preprocessor = dict(augmentations=[dict(type="PointCutMix", mode="R")])
