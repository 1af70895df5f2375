_base_ = "plain_pointnext_folder.py"

data_preprocessor = dict(augmentations=[dict(type="PointCutMix", mode="R")])
