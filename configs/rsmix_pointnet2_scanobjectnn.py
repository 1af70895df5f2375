_base_ = "plain_pointnet2_scanobjectnn.py"

data_preprocessor = dict(augmentations=[dict(type="RSMix", neighborhood="knn", max_points=512)])
