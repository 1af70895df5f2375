# PointCutMix (Zhang et al. 2022), on the points nearest to a random one.
data_preprocessor = dict(augmentations=[dict(type="PointCutMix", mode="K")])
