# As in the AdaptPoint paper's ScanObjectNN rows.
data_preprocessor = dict(
    augmentations=[dict(type="PointWOLF"), dict(type="RSMix", neighborhood="knn", max_points=512)]
)
