_base_ = "plain_dgcnn_scanobjectnn.py"

data_preprocessor = dict(augmentations=[dict(type="RSMix", neighborhood="knn", max_points=512)])
