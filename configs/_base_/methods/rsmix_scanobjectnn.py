# As in the AdaptPoint paper's ScanObjectNN rows.
data_preprocessor = dict(augmentations=[dict(type="RSMix", neighborhood="knn", max_points=512)])
