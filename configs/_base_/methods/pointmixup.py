# PointMixup (Chen et al. 2020).
data_preprocessor = dict(augmentations=[dict(type="PointMixup")])
