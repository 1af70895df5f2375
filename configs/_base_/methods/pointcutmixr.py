# PointCutMix (Zhang et al. 2022), on random points.
data_preprocessor = dict(augmentations=[dict(type="PointCutMix", mode="R")])
